# A hosted model, with a token so that the agent can open a pull request.
model: anthropic/claude-sonnet-5-5
auth: { provider: anthropic, apiKeyEnv: ANTHROPIC_API_KEY }
limits: { timeoutSec: 3600, memoryMB: 8192 }
env:
  GH_TOKEN: ${GH_TOKEN:?export a token that may open pull requests}
  HX_MAX_COST_USD: 10
