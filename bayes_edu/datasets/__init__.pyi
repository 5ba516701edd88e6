from .evaluations import course_evaluations as course_evaluations
from .placement import placement_test as placement_test
from .placement import smooth_test as smooth_test
from .school import panel_scores as panel_scores
from .school import school_scores as school_scores
from .survey import student_survey as student_survey
from .trial import tutoring_trial as tutoring_trial
