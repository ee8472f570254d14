"""Draw the README's figure: ``python docs/examples/figure.py``."""

from pathlib import Path

import matplotlib.pyplot as plt

import censreg

study = censreg.simulate.Study(share=0.7)
methods = ["naive", "complete_case", "auto", "sparcc", "mi", "mle"]
comparison = censreg.compare(study.formula, study.sample(2000, 0), methods=methods, random_state=0)
figure, axes = plt.subplots(figsize=(6.5, 3), layout="constrained")
comparison.plot(ax=axes)
axes.axvline(study.slope, color="black", linestyle=":")
axes.set_title("Simulated data, 70% censored; the true slope is 0.5", fontsize=10)
figure.savefig(Path(__file__).parents[1] / "comparison.png", dpi=110)
