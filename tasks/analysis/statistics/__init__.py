"""The steps that test and describe the fitted models. See docs/methods.md#candidate-models-and-fit."""
