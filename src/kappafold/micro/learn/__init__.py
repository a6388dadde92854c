"""The paper's networks: training, mining, feature selection and the study. All of it needs torch."""

from kappafold._core.errors import require_extra

require_extra("learn", "torch", "Training, mining and the hybrid network")
