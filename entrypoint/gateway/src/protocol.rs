//! What differs between the providers' wire protocols before any body is read.

use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName};

const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    AnthropicMessages,
    OpenAiResponses,
}

impl Protocol {
    /// The headers in which a client may present a key.
    pub(crate) const KEY_HEADERS: [HeaderName; 2] = [X_API_KEY, AUTHORIZATION];

    /// The path that asks for a response, below the provider's base URL.
    pub fn response_path(self) -> &'static str {
        match self {
            Self::AnthropicMessages => "/v1/messages",
            Self::OpenAiResponses => "/responses",
        }
    }

    /// The key goes to these paths alone, since others read files, batches and the account.
    pub fn is_inference(self, path: &str) -> bool {
        let beside = match self {
            Self::AnthropicMessages => "/count_tokens",
            Self::OpenAiResponses => "/compact",
        };
        path.strip_prefix(self.response_path()).is_some_and(|rest| rest.is_empty() || rest == beside)
    }

    /// The key that a client presents.
    pub fn key_in(headers: &HeaderMap) -> Option<&str> {
        let value = Self::KEY_HEADERS.iter().find_map(|name| headers.get(name))?.to_str().ok()?;
        Some(value.strip_prefix("Bearer ").unwrap_or(value))
    }

    pub(crate) fn key_header(self, key: &str) -> (HeaderName, String) {
        match self {
            Self::AnthropicMessages => (X_API_KEY, key.to_owned()),
            Self::OpenAiResponses => (AUTHORIZATION, format!("Bearer {key}")),
        }
    }
}
