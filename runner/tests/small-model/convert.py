"""Writes a dense Granite 4 model as a GGUF file for llama.cpp: convert.py FOLDER FILE"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

Weights = NDArray[np.float32]
Config = dict[str, Any]
MATRIX_TYPE = gguf.GGMLQuantizationType.Q8_0


def read_json(path: Path) -> Config:
    return json.loads(path.read_text(encoding="utf-8"))


def read_weights(path: Path) -> Iterator[tuple[str, Weights]]:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        upper_halves = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32)
        yield name, (upper_halves << 16).view(np.float32).reshape(tensor["shape"])


def pair_rotated_rows(matrix: Weights, heads: int) -> Weights:
    """Transformers rotates row i of a head with row i + half. llama.cpp rotates neighbours."""
    by_half = matrix.reshape(heads, 2, -1, matrix.shape[1])
    return by_half.transpose(0, 2, 1, 3).reshape(matrix.shape)


def for_llama_cpp(name: str, weights: Weights, config: Config) -> dict[str, Weights]:
    """The same weights, as the plain Granite architecture names and orders them."""
    if "input_linear" in name:
        halves = zip(["gate_proj", "up_proj"], np.split(weights, 2))
        return {name.replace("shared_mlp.input_linear", f"mlp.{part}"): half for part, half in halves}
    if "q_proj" in name:
        return {name: pair_rotated_rows(weights, config["num_attention_heads"])}
    if "k_proj" in name:
        return {name: pair_rotated_rows(weights, config["num_key_value_heads"])}
    return {name.replace("shared_mlp.output_linear", "mlp.down_proj"): weights}


def describe_model(writer: gguf.GGUFWriter, config: Config) -> None:
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "shared_intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_attention_scale, "attention_multiplier"),
        (writer.add_embedding_scale, "embedding_multiplier"),
        (writer.add_residual_scale, "residual_multiplier"),
        (writer.add_logit_scale, "logits_scaling"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ]:
        add(config[key])


def describe_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    kinds = [gguf.TokenType.NORMAL] * len(ids)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    # llama.cpp's name for the pattern by which this tokenizer splits words.
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text(encoding="utf-8"))


def convert(folder: Path, target: Path) -> None:
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(target, "granite")
    describe_model(writer, config)
    describe_tokenizer(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    for stored_name, stored in read_weights(folder / "model.safetensors"):
        for name, weights in for_llama_cpp(stored_name, stored, config).items():
            kind = MATRIX_TYPE if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
            gguf_name = names.get_name(name, try_suffixes=[".weight"])
            writer.add_tensor(gguf_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
