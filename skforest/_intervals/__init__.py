"""Prediction intervals: a shape that varies with the row, calibrated on rows not yet learnt.

A small forest learns the *spread*, the usual size of the model's error, from the row and the
prediction. An error divided by its spread is a *score*. An interval is the prediction plus the
spread times two quantiles of the scores, which is conformal prediction.
"""

from skforest._intervals.intervals import Intervals, calibration_folds
from skforest._intervals.migration import intervals_from_format_2
from skforest._intervals.seen import SeenRows

__all__ = ["Intervals", "SeenRows", "calibration_folds", "intervals_from_format_2"]
