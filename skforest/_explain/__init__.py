"""Explanations and pictures of a model. They read its trees and its schema."""
