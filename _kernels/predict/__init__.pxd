# Sending rows through finished trees, for scores and SHAP values.
