"""The model file: which of an estimator's state goes in, and the checks when it comes back."""
