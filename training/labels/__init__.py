"""Readers for the files of labelling tools and public data sets. See docs/labels.md."""
