"""PAN's style-change files: problems, truths and solutions."""
