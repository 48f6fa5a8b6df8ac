# A model server on this machine, such as Ollama. Only the host's network reaches its loopback address.
model: qwen3-coder
network: host
env:
  HX_MODEL_BASE_URL: http://127.0.0.1:11434/v1
  # The server must have this window too, or Ollama silently cuts the prompt short:
  #   OLLAMA_CONTEXT_LENGTH=65536 ollama serve
  HX_MODEL_CONTEXT: 65536
