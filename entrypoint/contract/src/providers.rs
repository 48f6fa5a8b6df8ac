//! The variables that an agent reads to reach each provider.

use crate::vars::Vars;

pub struct Provider {
    pub name: &'static str,
    /// The ways to log in, the usual one first. Each is a variable that must be set, and those that go with it.
    pub logins: &'static [&'static [&'static str]],
    /// What else a request needs, whichever the login.
    pub settings: &'static [&'static str],
    /// Its base URLs, which share one origin, if its usual login is a key in a header that a gateway can add.
    pub bases: &'static [&'static str],
}

/// This key goes in `Authorization`, whatever the protocol's own header is.
pub const BEARER_KEY: &str = "ANTHROPIC_AUTH_TOKEN";
/// How the token of a Claude subscription begins, in whichever variable.
pub const SUBSCRIPTION_TOKEN: &str = "sk-ant-oat";
pub const GOOGLE_LOGIN_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
/// Variables that name a file, and what that file is called in the container.
pub const LOGIN_FILES: [(&str, &str); 3] = [
    (GOOGLE_LOGIN_FILE, "google-login.json"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "aws-identity-token"),
    ("ANTHROPIC_IDENTITY_TOKEN_FILE", "anthropic-identity-token"),
];
/// People pass these for the task's sake too, so they do not suggest a provider while anything else does.
pub const GENERAL_LOGINS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", GOOGLE_LOGIN_FILE];
/// So many of the first providers are tried when nothing names one.
pub const FALL_BACKS: usize = 4;

/// Its address is in its settings, and differs from customer to customer.
pub const AZURE: &str = "azure";
const QWEN: &[&str] = &["https://token-plan.maas.qwencloudapi.com/compatible-mode/v1"];
const QWEN_CN: &[&str] = &["https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1"];

/// The warning for a login that no gateway can carry. `place` is a variable or a file.
pub fn exposure(place: &str) -> String {
    format!(
        "the agent can read the login in {place}, since hx cannot add it to requests; docs/concepts/security.md lists the keys that it can keep"
    )
}

macro_rules! keyed {
    ($name:literal, $($key:literal),+) => {
        Provider { name: $name, logins: &[$(&[$key]),+], settings: &[], bases: &[] }
    };
}

pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "anthropic",
        logins: &[
            &["ANTHROPIC_API_KEY"],
            &[BEARER_KEY],
            &["ANTHROPIC_OAUTH_TOKEN"],
            &[
                "ANTHROPIC_IDENTITY_TOKEN_FILE",
                "ANTHROPIC_FEDERATION_RULE_ID",
                "ANTHROPIC_ORGANIZATION_ID",
                "ANTHROPIC_SERVICE_ACCOUNT_ID",
                "ANTHROPIC_WORKSPACE_ID",
            ],
        ],
        settings: &[],
        bases: &["https://api.anthropic.com"],
    },
    keyed!("openai", "OPENAI_API_KEY").at(&["https://api.openai.com/v1"]),
    keyed!("google", "GEMINI_API_KEY").at(&["https://generativelanguage.googleapis.com/v1beta"]),
    keyed!("openrouter", "OPENROUTER_API_KEY").at(&["https://openrouter.ai/api/v1", "https://openrouter.ai/api"]),
    Provider {
        name: "amazon-bedrock",
        logins: &[
            &["AWS_BEARER_TOKEN_BEDROCK"],
            &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
            &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME"],
        ],
        settings: &["AWS_REGION", "AWS_DEFAULT_REGION"],
        bases: &[],
    },
    Provider {
        name: AZURE,
        logins: &[&["AZURE_OPENAI_API_KEY"]],
        settings: &[
            "AZURE_OPENAI_BASE_URL",
            "AZURE_OPENAI_RESOURCE_NAME",
            "AZURE_OPENAI_API_VERSION",
            "AZURE_OPENAI_DEPLOYMENT_NAME_MAP",
        ],
        bases: &[],
    },
    Provider {
        name: "google-vertex",
        logins: &[&["GOOGLE_CLOUD_API_KEY"], &[GOOGLE_LOGIN_FILE]],
        settings: &["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"],
        bases: &[],
    },
    Provider {
        name: "cloudflare-ai-gateway",
        logins: &[&["CLOUDFLARE_API_KEY"]],
        settings: &["CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"],
        bases: &[],
    },
    Provider {
        name: "cloudflare-workers-ai",
        logins: &[&["CLOUDFLARE_API_KEY"]],
        settings: &["CLOUDFLARE_ACCOUNT_ID"],
        bases: &[],
    },
    keyed!("ant-ling", "ANT_LING_API_KEY").at(&["https://api.ant-ling.com/v1"]),
    keyed!("baseten", "BASETEN_API_KEY").at(&["https://inference.baseten.co/v1"]),
    keyed!("cerebras", "CEREBRAS_API_KEY").at(&["https://api.cerebras.ai/v1"]),
    keyed!("deepseek", "DEEPSEEK_API_KEY").at(&["https://api.deepseek.com"]),
    keyed!("fireworks", "FIREWORKS_API_KEY")
        .at(&["https://api.fireworks.ai/inference/v1", "https://api.fireworks.ai/inference"]),
    keyed!("github-copilot", "COPILOT_GITHUB_TOKEN"),
    keyed!("groq", "GROQ_API_KEY").at(&["https://api.groq.com/openai/v1"]),
    keyed!("huggingface", "HF_TOKEN").at(&["https://router.huggingface.co/v1"]),
    keyed!("kimi-coding", "KIMI_API_KEY").at(&["https://api.kimi.com/coding/v1"]),
    keyed!("meta", "META_API_KEY").at(&["https://api.meta.ai/v1"]),
    keyed!("minimax", "MINIMAX_API_KEY").at(&["https://api.minimax.io/anthropic"]),
    keyed!("minimax-cn", "MINIMAX_CN_API_KEY").at(&["https://api.minimaxi.com/anthropic"]),
    keyed!("mistral", "MISTRAL_API_KEY").at(&["https://api.mistral.ai/v1"]),
    keyed!("moonshotai", "MOONSHOT_API_KEY").at(&["https://api.moonshot.ai/v1"]),
    keyed!("moonshotai-cn", "MOONSHOT_API_KEY").at(&["https://api.moonshot.cn/v1"]),
    keyed!("nvidia", "NVIDIA_API_KEY").at(&["https://integrate.api.nvidia.com/v1"]),
    keyed!("opencode", "OPENCODE_API_KEY").at(&[
        "https://opencode.ai/inference/openai/v1",
        "https://opencode.ai/inference/anthropic",
        "https://opencode.ai/inference/google/v1beta",
    ]),
    keyed!("opencode-go", "OPENCODE_API_KEY").at(&[
        "https://opencode.ai/inference/go/openai/v1",
        "https://opencode.ai/inference/go/anthropic",
        "https://opencode.ai/inference/go/google/v1beta",
    ]),
    keyed!("qwen-token-plan", "QWEN_TOKEN_PLAN_TEAM_API_KEY", "QWEN_TOKEN_PLAN_API_KEY").at(QWEN),
    keyed!("qwen-token-plan-cn", "QWEN_TOKEN_PLAN_TEAM_CN_API_KEY", "QWEN_TOKEN_PLAN_CN_API_KEY").at(QWEN_CN),
    keyed!("qwen-token-plan-individual", "QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY", "QWEN_TOKEN_PLAN_API_KEY").at(QWEN),
    keyed!("qwen-token-plan-individual-cn", "QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY", "QWEN_TOKEN_PLAN_CN_API_KEY")
        .at(QWEN_CN),
    keyed!("radius", "RADIUS_API_KEY"),
    keyed!("together", "TOGETHER_API_KEY").at(&["https://api.together.ai/v1"]),
    keyed!("typesafe", "TYPESAFE_API_KEY"),
    keyed!("vercel-ai-gateway", "AI_GATEWAY_API_KEY").at(&["https://ai-gateway.vercel.sh"]),
    keyed!("xai", "XAI_API_KEY").at(&["https://api.x.ai/v1"]),
    keyed!("xiaomi", "XIAOMI_API_KEY").at(&["https://api.xiaomimimo.com/v1"]),
    keyed!("xiaomi-token-plan-ams", "XIAOMI_TOKEN_PLAN_AMS_API_KEY").at(&["https://token-plan-ams.xiaomimimo.com/v1"]),
    keyed!("xiaomi-token-plan-cn", "XIAOMI_TOKEN_PLAN_CN_API_KEY").at(&["https://token-plan-cn.xiaomimimo.com/v1"]),
    keyed!("xiaomi-token-plan-sgp", "XIAOMI_TOKEN_PLAN_SGP_API_KEY").at(&["https://token-plan-sgp.xiaomimimo.com/v1"]),
    keyed!("zai", "ZAI_API_KEY").at(&["https://api.z.ai/api/coding/paas/v4"]),
    keyed!("zai-coding-cn", "ZAI_CODING_CN_API_KEY").at(&["https://open.bigmodel.cn/api/coding/paas/v4"]),
];

impl Provider {
    const fn at(self, bases: &'static [&'static str]) -> Self {
        Self { bases, ..self }
    }

    /// The variables whose value a gateway can add to a request.
    pub fn keys_for_a_gateway(&self) -> impl Iterator<Item = &'static str> {
        let is_plain = |key: &&str| key.ends_with("_API_KEY") || [self.usual_key(), BEARER_KEY].contains(key);
        let has_an_address = !self.bases.is_empty() || self.name == AZURE;
        self.keys().filter(move |key| has_an_address && is_plain(key))
    }

    /// The variables by which its own tools and others send its key elsewhere, the usual one first.
    pub fn address_vars(&self) -> Vec<String> {
        if self.bases.is_empty() {
            return Vec::new();
        }
        let stem = self.usual_key().trim_end_matches("_API_KEY").trim_end_matches("_TOKEN");
        let mut names = vec![format!("{stem}_BASE_URL"), format!("{stem}_API_BASE")];
        if self.name == "google" {
            names.insert(0, "GOOGLE_GEMINI_BASE_URL".into());
        }
        names
    }

    pub fn address_var_in(&self, vars: &Vars) -> Option<String> {
        self.address_vars().into_iter().find(|name| vars.text(name).is_some())
    }

    /// Takes a provider's name, or a model as `provider/id`.
    pub fn named(model_or_provider: Option<&str>) -> Option<&'static Self> {
        let name = model_or_provider?.split('/').next()?;
        PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
    }

    pub fn reading(variable: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.keys().any(|key| key == variable))
    }

    /// The variable that each login must have.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.logins.iter().map(|login| login[0])
    }

    pub fn usual_key(&self) -> &'static str {
        self.logins[0][0]
    }
}
