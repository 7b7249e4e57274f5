//! Blocking requests, each bounded in time and size.

use std::cell::{Cell, OnceCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::Error;
use crate::host::machine::since_kernel_start;
use crate::model::ServerClock;

const JSON: &str = "application/json";
/// Servers before 1.15 give whole objects instead.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: usize = 250;
const MAX_PAGES: usize = 4000;

#[derive(Clone, Copy)]
struct Limits {
    time: Duration,
    bytes: usize,
}

/// etcd holds no object over 1.5 MiB.
const OBJECT: Limits = Limits { time: Duration::from_secs(10), bytes: 2 << 20 };
const PAGE: Limits = Limits { time: Duration::from_secs(60), bytes: 256 << 20 };

#[derive(Clone, Copy)]
pub enum Patch {
    /// Merges lists by their key. Only built-in kinds take it.
    Strategic,
    /// Replaces lists.
    Merge,
}

/// One address of the API server, and the credentials for it.
pub struct Route {
    config: kube::Config,
    identity: String,
    client: OnceCell<kube::Client>,
    clock: Cell<Option<ServerClock>>,
}

impl Route {
    pub(super) fn new(mut config: kube::Config, identity: &str) -> Self {
        // Callers pace their own retries.
        config.default_retry = false;
        Self { config, identity: identity.into(), client: OnceCell::new(), clock: Cell::new(None) }
    }

    fn client(&self) -> Result<&kube::Client, Error> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        super::tls::install_provider();
        let client = self.config.clone().try_into().map_err(|error| Error::unreachable(&error))?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn send(&self, request: Request<Vec<u8>>, limits: Limits) -> Result<Vec<u8>, Error> {
        // Outside the time limit, since an exec plugin may be waiting for a person to log in.
        let client = self.client()?;
        let answer = tokio::time::timeout(limits.time, self.exchange(client, request, limits.bytes)).await;
        answer.unwrap_or_else(|_| {
            Err(Error::Unreachable(format!("timed out after {} s", limits.time.as_secs())))
        })
    }

    async fn exchange(
        &self,
        client: &kube::Client,
        request: Request<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Vec<u8>, Error> {
        let sent = client.send(request.map(Into::into)).await;
        let (head, body) = sent.map_err(|error| Error::unreachable(&error))?.into_parts();
        let date = head.headers.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        self.clock.set(date.map(|time| ServerClock {
            time,
            local: Timestamp::now(),
            uptime: since_kernel_start(),
        }));
        let body = match Limited::new(body, max_bytes).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(Error::Unreadable(format!("it is larger than {max_bytes} bytes")));
            }
            Err(error) => return Err(Error::unreachable(&*error)),
        };
        if head.status.is_success() {
            return Ok(body.into());
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Error::refused(head.status, seconds.map(Duration::from_secs), &body))
    }
}

/// "Not found" and "exists already" are answers, so they count as `ok`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub ok: usize,
    pub failed: usize,
}

pub struct Api {
    routes: Vec<Route>,
    current: Cell<usize>,
    tally: Cell<Tally>,
    /// How many times a request is repeated after a 429.
    retries: u32,
    runtime: Rc<Runtime>,
}

/// A runtime for the calling thread alone.
pub fn runtime() -> io::Result<Rc<Runtime>> {
    tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().map(Rc::new)
}

/// Escapes a name for a URL, so that text from a log cannot reach another path.
pub fn segment(name: &str) -> String {
    const NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    // A segment of dots alone would be resolved as a relative path.
    let only_dots = name.bytes().all(|byte| byte == b'.');
    utf8_percent_encode(name, if only_dots { NON_ALPHANUMERIC } else { NAME }).to_string()
}

impl Api {
    /// The routes are tried in turn until one answers.
    pub fn new(runtime: Rc<Runtime>, routes: Vec<Route>) -> Self {
        Self { routes, current: Cell::new(0), tally: Cell::default(), retries: 0, runtime }
    }

    /// Repeats a request a few times after a 429. A command needs this, since it exits instead of trying later.
    pub fn patient(self) -> Self {
        Self { retries: 8, ..self }
    }

    /// The address and the credentials in use.
    pub fn describe(&self) -> String {
        self.routes.get(self.current.get()).map_or_else(String::new, |route| {
            format!("{} with {}", route.config.cluster_url.to_string().trim_end_matches('/'), route.identity)
        })
    }

    /// The server's time, as its latest answer gave it.
    pub fn server_clock(&self) -> Option<ServerClock> {
        self.routes.get(self.current.get())?.clock.get()
    }

    /// The requests since the last call.
    pub fn take_tally(&self) -> Tally {
        self.tally.take()
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.send(Method::GET, path, JSON, None, OBJECT)
    }

    pub fn create<T: DeserializeOwned>(&self, path: &str, object: &Value) -> Result<T, Error> {
        self.send(Method::POST, path, JSON, Some((JSON, object)), OBJECT)
    }

    pub fn patch<T: DeserializeOwned>(&self, path: &str, kind: Patch, patch: &Value) -> Result<T, Error> {
        let content_type = match kind {
            Patch::Strategic => "application/strategic-merge-patch+json",
            Patch::Merge => "application/merge-patch+json",
        };
        self.send(Method::PATCH, path, JSON, Some((content_type, patch)), OBJECT)
    }

    /// Visits a whole collection, a page at a time. The daemon never does this.
    pub fn list<T: DeserializeOwned>(&self, path: &str, each: impl FnMut(T)) -> Result<(), Error> {
        self.pages(path, JSON, each)
    }

    /// As [`Api::list`], for items of which only `metadata` is read.
    pub fn list_metadata<T: DeserializeOwned>(&self, path: &str, each: impl FnMut(T)) -> Result<(), Error> {
        self.pages(path, METADATA_ONLY, each)
    }

    fn pages<T: DeserializeOwned>(
        &self,
        path: &str,
        accept: &str,
        mut each: impl FnMut(T),
    ) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: Option<Position>,
            items: Option<Vec<T>>,
        }
        #[derive(Deserialize)]
        struct Position {
            r#continue: Option<String>,
        }
        let first = format!("{path}{}limit={PAGE_SIZE}", if path.contains('?') { '&' } else { '?' });
        let mut url = first.clone();
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.send(Method::GET, &url, accept, None, PAGE)?;
            page.items.into_iter().flatten().for_each(&mut each);
            match page.metadata.and_then(|position| position.r#continue).filter(|token| !token.is_empty()) {
                Some(token) => url = format!("{first}&continue={}", segment(&token)),
                None => return Ok(()),
            }
        }
        Err(Error::Unreadable(format!("the list has more than {MAX_PAGES} pages")))
    }

    fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, &Value)>,
        limits: Limits,
    ) -> Result<T, Error> {
        let agent = concat!("nodehound/", env!("CARGO_PKG_VERSION"));
        let head =
            Request::builder().method(method).uri(path).header(ACCEPT, accept).header(USER_AGENT, agent);
        let request = match body {
            Some((kind, body)) => head.header(CONTENT_TYPE, kind).body(body.to_string().into_bytes()),
            None => head.body(Vec::new()),
        };
        let request = request.map_err(|error| Error::Unreadable(error.to_string()))?;
        let answer = self.runtime.block_on(self.awaited_answer(&request, limits)).and_then(|bytes| {
            serde_json::from_slice(&bytes).map_err(|error| Error::Unreadable(error.to_string()))
        });
        let mut tally = self.tally.get();
        match &answer {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => tally.failed += 1,
            _ => tally.ok += 1,
        }
        self.tally.set(tally);
        answer
    }

    async fn awaited_answer(&self, request: &Request<Vec<u8>>, limits: Limits) -> Result<Vec<u8>, Error> {
        for _ in 0..self.retries {
            match self.first_answer(request, limits).await {
                Err(error) if error.code() == Some(429) => {
                    tokio::time::sleep(error.retry_after().unwrap_or(Duration::from_secs(1)).min(PAGE.time))
                        .await;
                }
                answer => return answer,
            }
        }
        self.first_answer(request, limits).await
    }

    /// Every write is safe to repeat, so one that may have arrived can go by another route too.
    async fn first_answer(&self, request: &Request<Vec<u8>>, limits: Limits) -> Result<Vec<u8>, Error> {
        let mut first_error = None;
        let in_turn = self.routes.iter().enumerate().cycle().skip(self.current.get()).take(self.routes.len());
        for (index, route) in in_turn {
            match route.send(request.clone(), limits).await {
                Err(error) if matches!(error.code(), Some(401)) || matches!(error, Error::Unreachable(_)) => {
                    first_error.get_or_insert(error);
                }
                answer => {
                    self.current.set(index);
                    return answer;
                }
            }
        }
        Err(first_error.unwrap_or_else(|| Error::Unreachable("it has no known address".into())))
    }
}

#[cfg(test)]
mod tests {
    use super::segment;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(segment("worker-1.example.com"), "worker-1.example.com");
        assert_eq!(segment("../secrets?x=é"), "..%2Fsecrets%3Fx%3D%C3%A9");
        assert_eq!(segment(".."), "%2E%2E");
    }
}
