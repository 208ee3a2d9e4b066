"""ViT, ConvNeXt and ResNet-34: found from their weights, and equal to timm's."""

import json
import re
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.numpy import save_file

from jaxsurg import InputError
from jaxsurg.methods.backbone_choice import with_backbone_found
from jaxsurg.methods.backbones import BackboneSetup
from jaxsurg.methods.configs import load_config, require_valid
from jaxsurg.models.backbones.state_dict import with_timm_names
from jaxsurg.options import changed
from jaxsurg.pipeline.convert import write_converted
from tests.fixtures.seeded import IMAGES, REAL_MODELS, image_backbone, noise
from tests.helpers import ROOT

STORED = np.load(ROOT / "tests/fixtures/image_backbones.npz")
SMALL = [name.removesuffix(" shapes") for name in STORED if name.endswith(" shapes")]


def setup_of(weights, **changes):
    config = with_backbone_found(changed(load_config("phases"), {"frames.weights": str(weights), **changes}))
    require_valid(config)
    return BackboneSetup(config.backbone_choice.create(), ["backbone"], config.backbone_choice, IMAGES[1:3])


def features(setup, images, train=False):
    variables = {collection: tree["backbone"] for collection, tree in setup.pretrained.items()}
    return jax.jit(lambda v, x: setup.backbone.apply(v, x, train=train))(variables, images)


def saved(tensors, folder, name="weights.safetensors"):
    save_file(tensors, folder / name)
    return folder / name


@pytest.mark.parametrize("name", SMALL)
def test_small_models_match_pytorch_at_another_size_than_their_own(name, tmp_path):
    setup = setup_of(saved(image_backbone(name), tmp_path))
    np.testing.assert_allclose(features(setup, noise(IMAGES)), STORED[name], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", SMALL)
def test_a_backbone_that_ends_early_takes_only_its_own_weights(name, tmp_path):
    whole = setup_of(saved(image_backbone(name), tmp_path))
    half = replace(whole, backbone=whole.backbone.copy(last_stage=2))
    variables = {collection: tree["backbone"] for collection, tree in half.pretrained.items()}
    maps = jax.eval_shape(partial(half.backbone.apply, train=False, pool=False), variables, noise(IMAGES))
    assert abs(maps.shape[1] - IMAGES[1] / half.backbone.stride) < 1 and maps.shape[3] == half.backbone.features
    assert len(jax.tree.leaves(half.pretrained)) < len(jax.tree.leaves(whole.pretrained))


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_weights_match_timm_with_their_own_normalisation(name):
    try:
        setup = setup_of(name)
    except InputError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    assert re.fullmatch("[0-9a-f]{40}", setup.choice.options.revision)
    images = setup.backbone.normalise(jax.nn.sigmoid(noise(IMAGES)))
    np.testing.assert_allclose(features(setup, images), STORED[name], rtol=0, atol=1e-4)


def renamed(tensors, *rules):
    for old, new in rules:
        tensors = {re.sub(old, new, name): x for name, x in tensors.items()}
    return tensors


def test_the_names_of_the_original_code_bases_are_understood():
    dinov2, convnext = image_backbone("dinov2, registers"), image_backbone("convnext v2")
    theirs = renamed(dinov2, ("reg_token", "register_tokens"), (r"^blocks\.", "blocks.0."), ("^", "module.backbone."))
    assert set(with_timm_names(theirs)) == set(dinov2)
    theirs = renamed(
        convnext,
        ("^stem", "downsample_layers.0"),
        (r"stages\.(\d)\.downsample", r"downsample_layers.\1"),
        (r"\.blocks", ""),
        ("conv_dw", "dwconv"),
        (r"mlp\.fc", "pwconv"),
        (r"mlp\.grn\.weight", "grn.gamma"),
        (r"mlp\.grn\.bias", "grn.beta"),
    )
    assert set(with_timm_names(theirs)) == set(convnext)


@pytest.mark.parametrize(
    ("name", "prefix", "extra"),
    [
        ("vit", "", ["mask_token", "decoder_embed.weight", "decoder_blocks.0.norm1.weight"]),  # As EndoViT.
        ("convnext, torchvision", "backbone.", ["head.mlp.0.weight", "head.last_layer.weight_g"]),  # As LemonFM.
    ],
)
def test_a_converted_checkpoint_keeps_its_encoder_and_its_normalisation(tmp_path, name, prefix, extra):
    tensors = renamed(image_backbone(name), ("^", prefix)) | dict.fromkeys(extra, np.zeros(3, np.float32))
    preprocessing, file = {"mean": [0.3, 0.2, 0.2], "std": [0.25, 0.2, 0.1]}, tmp_path / "out.safetensors"
    assert write_converted(tensors, "theirs.pth", file, preprocessing) == name.split(",")[0]
    setup = setup_of(file)
    np.testing.assert_allclose(features(setup, noise(IMAGES)), STORED[name], rtol=0, atol=1e-4)
    np.testing.assert_allclose(setup.backbone.normalise(np.ones((1, 3))), [[2.8, 4, 8]], rtol=1e-6)


def test_timms_config_beside_its_file_gives_the_normalisation_and_the_heads(tmp_path):
    config = {"model_args": {"num_heads": 4}, "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    backbone = setup_of(saved(image_backbone("vit"), tmp_path, "model.safetensors")).backbone
    assert (backbone.heads, backbone.normalisation) == (4, ((0.5,) * 3, (0.5,) * 3))
    file = saved(image_backbone("vit"), tmp_path)
    assert (setup_of(file).backbone.heads, setup_of(file).backbone.normalisation) == (2, None)
    assert setup_of(file, **{"frames.architecture": '{"heads": 8}'}).backbone.heads == 8


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("vit", {"blocks.1.mlp.fc2.bias": None}, "it lacks 'blocks.1.mlp.fc2.bias'"),
        ("vit", {"norm_pre.weight": np.zeros(128, np.float32)}, "nothing matches norm_pre.weight"),
        ("vit", {"blocks.1.mlp.fc2.weight": np.zeros((128, 128), np.float32)}, "other sizes, in .*fc2"),
        ("vit", {"patch_embed.proj.weight": None}, "unknown architecture, with tensors such as blocks.0"),
        ("convnext", {"stages.3.blocks.0.conv_dw.weight": None}, "it lacks 'stages.3.blocks.0.conv_dw.weight'"),
    ],
)
def test_weights_that_do_not_fit_are_refused_with_the_cause(tmp_path, name, change, cause):
    file = saved({key: x for key, x in (image_backbone(name) | change).items() if x is not None}, tmp_path)
    with pytest.raises(InputError, match=f"weights.safetensors.*{cause}"):
        _ = setup_of(file).pretrained


def test_a_named_backbone_is_not_replaced_by_that_of_the_weights(tmp_path):
    with pytest.raises(InputError, match="does not hold the weights of this convnext"):
        setup_of(saved(image_backbone("vit"), tmp_path), **{"frames.backbone": "convnext"})


@pytest.mark.parametrize(("file", "cause"), [("a.pth", "jaxsurg convert"), ("a.safetensors", "not a readable")])
def test_other_files_are_refused(tmp_path, file, cause):
    (tmp_path / file).write_bytes(b"PK\x03\x04 not tensors")
    with pytest.raises(InputError, match=cause):
        setup_of(tmp_path / file)


@pytest.mark.parametrize(("method", "option"), [("sensors", "weights.other"), ("early", "appearance.weights")])
def test_the_other_methods_find_their_backbone_too(tmp_path, method, option):
    config = changed(load_config(method), {option: str(saved(image_backbone("dinov2, registers"), tmp_path))})
    choice = with_backbone_found(config).backbone_choice
    assert (choice.name, choice.create().registers, choice.weights_option) == ("vit", 4, option)


def test_a_hub_model_records_its_revision_and_needs_its_config_only_if_it_has_one(tmp_path, monkeypatch):
    class NoSuchFile(RemoteEntryNotFoundError):
        def __init__(self):
            pass

    def download(name, file, revision):
        if file == "config.json":
            raise failure
        return saved(image_backbone("vit"), snapshot, file)

    (snapshot := tmp_path / ("0" * 40)).mkdir()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    failure = NoSuchFile()
    assert setup_of("lab/weights").choice.options.revision == snapshot.name
    failure = ConnectionError()
    with pytest.raises(InputError, match="lab/weights could not be downloaded"):
        setup_of("lab/weights")
