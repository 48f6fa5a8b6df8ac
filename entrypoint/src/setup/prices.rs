//! The prices that the image was built with.

use std::path::Path;

use hx_gateway::Prices;

use super::INSTALL;

/// Without a list, no price is known.
pub fn built_in_prices() -> Prices {
    let listed = std::fs::read(Path::new(INSTALL).join("prices.json")).unwrap_or_default();
    serde_json::from_slice(&listed).unwrap_or_default()
}
