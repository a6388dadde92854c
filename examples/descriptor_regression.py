"""Predict conductivity from the 51 descriptors with scikit-learn, and see what they add to the fraction alone."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kappafold import micro

with tempfile.TemporaryDirectory() as folder:
    path = micro.make_dataset(Path(folder, "cells.h5"), micro.Recipe("mixed", (64, 64), seed=1), 400)
    with micro.open_dataset(path) as data:
        images = np.array(list(data))
        k_xx = data.tensors(5)[:, 1, 1]  # the matrix conducts 1 and the inclusions 1/5

training, unseen = slice(0, 300), slice(300, None)
fractions = images.mean((1, 2))
curve = np.polynomial.Polynomial.fit(fractions[training], np.log(k_xx[training]), 2)
pipeline = make_pipeline(micro.DescriptorTransformer(), StandardScaler(), RidgeCV())
pipeline.fit(images[training], np.log(k_xx[training]))

logarithms = {"fraction alone": curve(fractions[unseen]), "51 descriptors": pipeline.predict(images[unseen])}
for name, logarithm in logarithms.items():
    errors = np.exp(logarithm) / k_xx[unseen] - 1
    print(f"{name}: RMS error of k_xx on {len(errors)} unseen images {np.sqrt(np.mean(errors**2)):.1%}")
