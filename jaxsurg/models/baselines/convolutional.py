"""ED-TCN (Lea et al. 2017), MS-TCN (Abu Farha and Gall 2019) and TeCNO (Czempiel et al. 2020)."""

import flax.linen as nn
from jaxtyping import Array

from jaxsurg.models.baselines.base import Baseline, register
from jaxsurg.models.layers import Classifier, FromClasses, dropout
from jaxsurg.models.temporal import DilatedTCN, EncoderDecoderTCN


@register("ed_tcn")
class EncoderDecoder(Baseline):
    @nn.compact
    def __call__(self, x: Array, valid: Array, class_mask: Array) -> list[Array]:
        c = self.config
        return [
            Classifier()(
                dropout(self, c.dropout, EncoderDecoderTCN(c.width, c.span, "step", self.dtype)(x, valid)), class_mask
            )
        ]


@register("ms_tcn")
class MultiStage(Baseline):
    """Each stage after the first reads the probabilities of the one before."""

    @nn.compact
    def __call__(self, x: Array, valid: Array, class_mask: Array) -> list[Array]:
        c, stages = self.config, list[Array]()
        for _ in range(c.stages):
            x = FromClasses(c.width)(stages[-1]) if stages else x
            stages.append(
                Classifier()(DilatedTCN(c.width, c.layers, c.dropout, self.dtype, self.causal)(x, valid), class_mask)
            )
        return stages


@register("tecno")
class Tecno(MultiStage):
    causal = keeps_state = True
