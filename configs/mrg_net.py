"""MRG-Net (Long et al. 2021): a relational graph over RGB and the two arms, with the recipe of the other baselines."""

from dataclasses import replace

from jaxsurg.methods.grad import BaselineConfig, DataConfig, GradConfig, GraphConfig, ModelConfig, baseline


def get_config() -> GradConfig:
    graph = GraphConfig("rgcn", dropout=0.2)
    model = ModelConfig(encoder="ed_tcn", projection=128, arms=True, graph=graph, alpha=0.0, beta=1.0, refine_layers=0)
    common = baseline("", "video")
    return replace(
        common, data=DataConfig(), baseline=BaselineConfig(), model=model, loss=replace(common.loss, branches=0.0)
    )
