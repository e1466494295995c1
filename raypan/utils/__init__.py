"""Small parts that know nothing of authors: errors, hashes, pipelines and storage."""
