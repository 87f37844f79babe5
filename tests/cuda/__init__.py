"""Tests that need a CUDA GPU. They use only the packages of a training cluster, and so run without Beam or spaCy."""
