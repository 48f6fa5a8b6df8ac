//! Requests for the model: checked against the budget, given the key, and counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hx_contract::envelope::Usage;
use hx_contract::mask::Masker;
use hx_contract::restricted::{Route, Terms};
use hx_contract::settings::MAX_TIMEOUT_SEC;
use hx_contract::vars::{self, Vars};
use hx_contract::{BadInput, address};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::HeaderName;
use hyper::{Method, Request, Response, StatusCode};
use reqwest::Url;
use tokio::sync::oneshot;

use super::account::Account;
use super::{Client, Keeper, Target};
use crate::{Body, Price, Prices, Protocol, Reading, Upstream, full, read_body, refusal};

const BYTES_PER_TOKEN: u64 = 4;
const MAX_ERROR_BYTES: usize = 1 << 20;

pub struct Model {
    route: Route,
    /// Each below its path. A provider may speak several protocols, and the rest of the path tells which.
    upstreams: Vec<(String, Protocol, Upstream)>,
    /// Where the agent takes the model to be, and last, where it is.
    places: Vec<Target>,
    prices: Prices,
    key: Masker,
}

impl Model {
    pub fn new(vars: &Vars, prices: Prices) -> Result<Self, BadInput> {
        let route = Route::of(vars).ok_or_else(|| {
            BadInput(format!("the gateway has no model; give it a provider's API key, or {}", vars::MODEL_BASE_URL))
        })?;
        Self::on(route, vars, prices)
    }

    pub fn on(route: Route, vars: &Vars, prices: Prices) -> Result<Self, BadInput> {
        let key = vars.text(route.key_var);
        let bad_url = |why| BadInput(format!("{}: {why}", route.url_var.as_deref().unwrap_or("the model")));
        // The run's own time limit ends a request that is never answered.
        let server = Upstream::new(Protocol::ALL[0], &route.bases[0].real, None, Duration::from_secs(MAX_TIMEOUT_SEC));
        let server = server.map_err(bad_url)?;
        let mut upstreams = Vec::new();
        for base in &route.bases {
            let below = server.below(&base.real).map_err(bad_url)?;
            for protocol in Protocol::ALL {
                let header = route.key_header().map_or(protocol.key_header(), HeaderName::from_static);
                let upstream = below.speaking(protocol, key.map(|key| (header, key)));
                let upstream = upstream.map_err(|why| BadInput(format!("{}: {why}", route.key_var)))?;
                upstreams.push((base.path().to_owned(), protocol, upstream));
            }
        }
        let places = [&route.bases[0].seen, &route.bases[0].real].into_iter().filter_map(|url| Target::of_url(url));
        let key = Masker::new(&Vars::default(), &Vec::from_iter(key.map(|key| (route.key_var.into(), key.into()))));
        Ok(Self { upstreams, places: places.collect(), prices, key, route })
    }

    pub fn is_at(&self, target: &Target) -> bool {
        let is_here =
            |host: &str| address::is_loopback(host) || host.starts_with("host.") && host.ends_with(".internal");
        let is_one_host = |place: &Target| {
            place.host == target.host.trim_end_matches('.') || (is_here(&place.host) && is_here(&target.host))
        };
        self.places.iter().any(|place| place.port == target.port && is_one_host(place))
    }

    pub fn is_seen_at(&self, url: &Url) -> bool {
        Url::parse(self.route.origin()).is_ok_and(|seen| seen.origin() == url.origin())
    }

    fn label(&self) -> String {
        self.places.last().map(Target::label).unwrap_or_default()
    }

    /// The upstream for an inference path, and what is left of the path and query below its base.
    pub fn find(&self, method: &Method, path_and_query: &str) -> Option<(&Upstream, hyper::Uri)> {
        if method != Method::POST {
            return None;
        }
        self.upstreams.iter().find_map(|(base, protocol, upstream)| {
            let rest: hyper::Uri = path_and_query.strip_prefix(base).filter(|it| it.starts_with('/'))?.parse().ok()?;
            protocol.is_inference(rest.path()).then_some((upstream, rest))
        })
    }

    /// The agent may ask for another model than the run's, so the one that answered comes first.
    fn cost_usd(&self, terms: &Terms, reading: &Reading) -> Option<f64> {
        let Some(provider) = self.route.provider else {
            return Some(Price::from(terms.price?).cost_usd(reading));
        };
        let runs = terms.model.as_deref().map(|model| model.strip_prefix(&format!("{provider}/")).unwrap_or(model));
        let price = [reading.model.as_deref(), runs].into_iter().flatten().find_map(|id| {
            // An answer names `gpt-5-2025-08-07` where the catalogue has `gpt-5`.
            let mut shorter = std::iter::successors(Some(id), |id| Some(id.rsplit_once(['-', ':'])?.0));
            shorter.find_map(|id| self.prices.of(&terms.users_prices, provider, id))
        });
        price.map(|price| price.cost_usd(reading))
    }

    /// A provider that refuses a key may quote it.
    pub async fn without_key(&self, answer: Response<Body>) -> Response<Body> {
        let (mut head, body) = answer.into_parts();
        let quoting = head.headers.iter().filter(|(_, value)| self.key.finds(value.as_bytes()));
        for name in Vec::from_iter(quoting.map(|(name, _)| name.clone())) {
            head.headers.remove(name);
        }
        if head.status.is_success() {
            return Response::from_parts(head, body);
        }
        let body = Limited::new(body, MAX_ERROR_BYTES).collect().await.map(|it| it.to_bytes()).unwrap_or_default();
        Response::from_parts(head, full(self.key.text(&String::from_utf8_lossy(&body)).into_owned()))
    }
}

impl Keeper {
    pub(super) async fn infer(self: Arc<Self>, client: Arc<Client>, request: Request<Incoming>) -> Response<Body> {
        let account = &client.account;
        let path = request.uri().path_and_query().map_or("", |path| path.as_str());
        let Some((upstream, uri)) = self.model.find(request.method(), path) else {
            account.note_refused(&self.model.label());
            return refusal(
                StatusCode::FORBIDDEN,
                "of the model's provider, only the paths for inference can be reached",
            );
        };
        let (upstream, (mut head, body)) = (upstream.clone(), request.into_parts());
        let size = body.size_hint().upper().and_then(|size| usize::try_from(size).ok()).unwrap_or(usize::MAX);
        let room = account.room_for(size.min(self.limits.body_bytes)).await;
        let body = match read_body(body, &self.limits).await {
            Ok(body) => body,
            Err(refused) => return refused,
        };
        head.uri = uri;

        // A client that hangs up early has still spent its input, so the exchange does not end with it.
        let exchange = tokio::spawn(async move {
            let answer = self.exchange(&upstream, &client.account, Request::from_parts(head, body));
            let answer = tokio::select! {
                answer = answer => answer,
                () = client.account.closed() => refusal(StatusCode::FORBIDDEN, "the run is over"),
            };
            drop(room);
            answer
        });
        exchange.await.unwrap_or_else(|_| refusal(StatusCode::INTERNAL_SERVER_ERROR, "the request was lost"))
    }

    async fn exchange(
        self: &Arc<Self>,
        upstream: &Upstream,
        account: &Arc<Account>,
        request: Request<Bytes>,
    ) -> Response<Body> {
        let unsettled = match account.admit() {
            Ok(unsettled) => unsettled,
            Err(why) => return refusal(StatusCode::PAYMENT_REQUIRED, &why),
        };
        account.note_allowed(&self.model.label());
        let is_free = ["count_tokens", "countTokens"].iter().any(|end| request.uri().path().ends_with(end));
        let (input_tokens, output_tokens) =
            (request.body().len() as u64 / BYTES_PER_TOKEN, Arc::new(AtomicU64::new(0)));
        let (tell_if_paid, mut is_paid) = oneshot::channel();
        let (keeper, payer, seen) = (self.clone(), account.clone(), output_tokens.clone());
        let on_reading = move |mut reading: Reading| {
            let guess = Usage::new(input_tokens, seen.load(Ordering::Relaxed), 0, 0);
            let is_estimate = reading.usage.total_tokens == 0 && is_paid.try_recv() == Ok(true);
            if is_estimate {
                reading.usage = guess;
            } else if reading.usage.output_tokens == 1 && guess.output_tokens > FRAMING_EVENTS {
                // Anthropic's first event says 1, and the stream broke off before its last.
                reading.usage += Usage::new(0, guess.output_tokens - FRAMING_EVENTS, 0, 0);
            }
            payer.spend(reading.usage, keeper.model.cost_usd(&payer.terms, &reading), is_estimate);
            drop(unsettled);
        };
        let answer = match upstream.forward(request, on_reading).await {
            Ok(answer) => answer,
            Err(why) => return refusal(StatusCode::BAD_GATEWAY, &format!("the model cannot be reached: {why}")),
        };
        let _ = tell_if_paid.send(answer.status().is_success() && !is_free);
        let guess_output = move |frame: hyper::body::Frame<Bytes>| {
            output_tokens.fetch_add(frame.data_ref().map_or(0, |chunk| tokens_in(chunk)), Ordering::Relaxed);
            frame
        };
        self.model.without_key(answer.map(|body| body.map_frame(guess_output).boxed_unsync())).await
    }
}

/// The events around the text of an answer.
const FRAMING_EVENTS: u64 = 8;

/// An event of a stream carries about one token.
fn tokens_in(chunk: &[u8]) -> u64 {
    match memchr::memmem::find_iter(chunk, b"data:").count() {
        0 => chunk.len() as u64 / BYTES_PER_TOKEN,
        events => events as u64,
    }
}
