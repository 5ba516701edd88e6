"""The collapsed moves on both partitions, as a sampler and as a search for the best ICL."""
