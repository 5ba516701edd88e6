from . import datasets as datasets
from . import icils as icils
from . import pirls as pirls
from . import pisa as pisa
from . import timss as timss
from .checks.comparison import compare as compare
from .checks.result import CheckResult as CheckResult
from .data.files import read_table as read_table
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .fit import Fit as Fit
from .models.cca.model import ProbabilisticCCA as ProbabilisticCCA
from .models.elastic_net.model import ElasticNetLogit as ElasticNetLogit
from .models.elastic_net.model import ElasticNetRegression as ElasticNetRegression
from .models.interaction.model import InteractionFactorAnalysis as InteractionFactorAnalysis
from .models.latent_block.model import LatentBlockModel as LatentBlockModel
from .models.stratification.model import (
    LatentPrincipalStratification as LatentPrincipalStratification,
)
from .output.loading import load as load
from .surveys.study import Study as Study
