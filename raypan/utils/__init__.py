"""Small parts that know nothing of authors: errors, notices, hashes and pipelines."""
