"""Export public models as users do, with TensorFlow's converter, for verdicts.py to judge. Tune no limit on them.

    IMXNPU_TEST_DATA=... python benchmarks/hub_models.py FOLDER
    IMXNPU_TEST_DATA=... python benchmarks/verdicts.py --models FOLDER

Needs tensorflow, huggingface_hub, safetensors and Pillow, but not this package.
"""

import functools
import os
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TOKENS, PATCH = 32, 14


@functools.cache
def weights_of(repository):
    return load_file(hf_hub_download(repository, "model.safetensors"))


def resnet_features(pictures):
    weights = weights_of("timm/resnet18.a1_in1k")

    def convolve(x, name, norm, stride=1):
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0) * gain
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        return tf.nn.conv2d(padded(x, len(kernel) // 2), kernel, stride, "VALID") + bias

    x = tf.nn.max_pool2d(padded(tf.nn.relu(convolve((pictures - MEAN) / STD, "conv1", "bn1", 2)), 1), 3, 2, "VALID")
    for block in (f"layer{stage}.{at}" for stage in range(1, 5) for at in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        inner = tf.nn.relu(convolve(x, f"{block}.conv1", f"{block}.bn1", 1 + halves))
        x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = tf.nn.relu(x + convolve(inner, f"{block}.conv2", f"{block}.bn2"))
    return tf.reduce_mean(x, (1, 2))


def resnet_logits(pictures):
    return dense(weights_of("timm/resnet18.a1_in1k"), "fc", resnet_features(pictures))


def padded(x, margin):
    return tf.pad(x, [[0, 0], [margin] * 2, [margin] * 2, [0, 0]]) if margin else x


def dense(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def normed(weights, name, x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-6) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def attended(weights, name, x, heads):
    query, key, value = (
        tf.transpose(tf.reshape(dense(weights, f"{name}.{part}", x), (x.shape[0], heads, -1)), (1, 0, 2))
        for part in ("query", "key", "value")
    )
    shares = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / query.shape[-1] ** 0.5)
    return tf.reshape(tf.transpose(shares @ value, (1, 0, 2)), x.shape)


def dino(pictures):
    weights, side = weights_of("facebook/dinov2-small"), pictures.shape[1] // PATCH
    projection, places = "embeddings.patch_embeddings.projection", weights["embeddings.position_embeddings"][0]
    kernel = weights[f"{projection}.weight"].transpose(2, 3, 1, 0)
    patches = tf.nn.conv2d((pictures - MEAN) / STD, kernel, PATCH, "VALID") + weights[f"{projection}.bias"]
    with tf.init_scope():
        grid = tf.image.resize(places[1:].reshape(1, 37, 37, -1), (side, side), "bicubic").numpy()
    x = tf.concat([weights["embeddings.cls_token"][0] + places[:1], tf.reshape(patches + grid, (side**2, -1))], 0)
    for layer in (f"encoder.layer.{at}" for at in range(12)):
        mixed = attended(weights, f"{layer}.attention.attention", normed(weights, f"{layer}.norm1", x), 6)
        x += dense(weights, f"{layer}.attention.output.dense", mixed) * weights[f"{layer}.layer_scale1.lambda1"]
        wide = tf.nn.gelu(dense(weights, f"{layer}.mlp.fc1", normed(weights, f"{layer}.norm2", x)))
        x += dense(weights, f"{layer}.mlp.fc2", wide) * weights[f"{layer}.layer_scale2.lambda1"]
    return normed(weights, "layernorm", x[:1])


def minilm(tokens):
    weights = weights_of("sentence-transformers/all-MiniLM-L6-v2")
    words, places, kinds = (weights[f"embeddings.{of}_embeddings.weight"] for of in ("word", "position", "token_type"))
    x = normed(weights, "embeddings.LayerNorm", tf.gather(words, tokens)[0] + (places[:TOKENS] + kinds[0]))
    for layer in (f"encoder.layer.{at}" for at in range(6)):
        mixed = dense(weights, f"{layer}.attention.output.dense", attended(weights, f"{layer}.attention.self", x, 12))
        x = normed(weights, f"{layer}.attention.output.LayerNorm", x + mixed)
        wide = tf.nn.gelu(dense(weights, f"{layer}.intermediate.dense", x))
        x = normed(weights, f"{layer}.output.LayerNorm", x + dense(weights, f"{layer}.output.dense", wide))
    return tf.math.l2_normalize(tf.reduce_mean(x, 0, keepdims=True), -1)


def photos(side):
    files = sorted(file for file in Path(os.environ["IMXNPU_TEST_DATA"], "corpus/images").iterdir())
    pictures = (Image.open(file).convert("RGB").resize((side, side)) for file in files if file.suffix != ".txt")
    return [np.float32(picture)[None] / 255 for picture in pictures]


def export(function, samples, *, integers=True, edges=None, per_tensor=False):
    traced = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec.from_tensor(tf.constant(samples[0]))
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter._experimental_disable_per_channel = per_tensor
    if integers:
        converter.representative_dataset = lambda: ([sample] for sample in samples)
    if edges:
        converter.inference_input_type = converter.inference_output_type = edges
    return converter.convert()


def main(folder):
    sentences = list(np.random.default_rng(0).integers(1000, 30000, (64, 1, TOKENS), np.int32))
    recipes = {
        "resnet18_logits_int8": lambda: export(resnet_logits, photos(128), edges=tf.int8),
        "resnet18_softmax_per_tensor": lambda: export(
            lambda x: tf.nn.softmax(resnet_logits(x)), photos(128), edges=tf.uint8, per_tensor=True
        ),
        "resnet18_embedding_int8": lambda: export(lambda x: tf.math.l2_normalize(resnet_features(x), -1), photos(96)),
        "dinov2_small_int8": lambda: export(dino, photos(5 * PATCH), edges=tf.int8),
        "minilm_int8": lambda: export(minilm, sentences),
        "minilm_dynamic_range": lambda: export(minilm, sentences, integers=False),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in recipes.items():
        (folder / f"{name}.tflite").write_bytes(make())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
