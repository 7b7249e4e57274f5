//! Finds the API server, and something to prove who we are.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kube::config::{AuthInfo, Cluster, Kubeconfig};

use super::kubeconfig::{self, current};
use super::{Route, exec};
use crate::config::Kubernetes;
use crate::host::Root;

const MAX_FILE_BYTES: usize = 1 << 20;
/// Short, so that an address that drops packets leaves time for the next one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Every API server's certificate has this name.
const SERVICE_NAME: &str = "kubernetes.default.svc";

/// What Kubernetes gives to a pod.
#[derive(Clone, Debug)]
pub struct Pod {
    pub account_dir: PathBuf,
    pub service_url: String,
}

impl Pod {
    pub fn from_env() -> Option<Self> {
        let host = std::env::var("KUBERNETES_SERVICE_HOST").ok()?;
        let port = std::env::var("KUBERNETES_SERVICE_PORT").ok()?;
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let account_dir = PathBuf::from("/var/run/secrets/kubernetes.io/serviceaccount");
        account_dir
            .join("token")
            .exists()
            .then(|| Self { account_dir, service_url: format!("https://{host}:{port}") })
    }
}

/// The configured kubeconfig, else the pod's service account, else the kubelet's kubeconfig.
/// Everything is read now, so calling this again picks up whatever was rotated.
pub fn for_node(
    root: &Root,
    settings: &Kubernetes,
    kubelet_kubeconfig: Option<&Path>,
    pod: Option<&Pod>,
) -> Result<Vec<Route>> {
    if !root.is_live() {
        bail!("{} is a copy of a node, so its credentials are not used", root.dir().display());
    }
    if settings.anonymous {
        let server = settings.server.clone().context("kubernetes.anonymous needs kubernetes.server")?;
        let cluster = Cluster {
            server: Some(server),
            insecure_skip_tls_verify: Some(settings.insecure),
            ..Cluster::default()
        };
        return Ok(vec![Route::new(config(cluster, AuthInfo::default())?, "no credentials")]);
    }
    match (&settings.kubeconfig, pod, kubelet_kubeconfig) {
        (Some(path), ..) if path.is_absolute() && root.exists(path) => from_kubeconfig(root, path, settings),
        (Some(path), ..) => from_kubeconfig(&Root::own(), &std::path::absolute(path)?, settings),
        (None, Some(pod), _) => from_service_account(root, settings, kubelet_kubeconfig, pod),
        (None, None, Some(path)) => from_kubeconfig(root, path, settings),
        (None, None, None) => bail!("there is no service account and no kubelet kubeconfig"),
    }
}

/// What kubectl would use. Its exec plugins may talk to the person at the terminal.
pub fn for_caller(settings: &Kubernetes) -> Result<Vec<Route>> {
    for_context(settings, None)
}

/// The same with another `context` of the kubeconfig than the current one.
pub fn for_context(settings: &Kubernetes, context: Option<&str>) -> Result<Vec<Route>> {
    let (kubeconfig, identity) = match &settings.kubeconfig {
        Some(path) => (Kubeconfig::read_from(path), path.display().to_string()),
        None => (Kubeconfig::read(), "your kubeconfig".into()),
    };
    let mut kubeconfig = match (kubeconfig, Pod::from_env().filter(|_| context.is_none())) {
        (Ok(kubeconfig), _) => kubeconfig,
        (Err(_), Some(pod)) if settings.kubeconfig.is_none() && std::env::var_os("KUBECONFIG").is_none() => {
            return from_service_account(&Root::own(), settings, None, &pod);
        }
        (Err(error), _) => bail!("{}; set KUBECONFIG to the cluster's kubeconfig", first_line(&error)),
    };
    kubeconfig.current_context = context.map(String::from).or(kubeconfig.current_context);
    let (mut cluster, user) = current(&kubeconfig).with_context(|| format!("cannot use {identity}"))?;
    cluster.server = settings.server.clone().or(cluster.server);
    Ok(vec![Route::new(config(cluster, user).with_context(|| format!("cannot use {identity}"))?, &identity)])
}

/// A YAML error goes on to quote the file, which holds keys.
fn first_line(error: &impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}

fn config(cluster: Cluster, user: AuthInfo) -> Result<kube::Config> {
    use kube::config::{Context, NamedAuthInfo, NamedCluster, NamedContext};
    let own_proxy = cluster.proxy_url.is_some();
    let context = Context { user: Some(String::new()), ..Context::default() };
    let kubeconfig = Kubeconfig {
        current_context: Some(String::new()),
        contexts: vec![NamedContext { context: Some(context), ..Default::default() }],
        clusters: vec![NamedCluster { cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { auth_info: Some(user), ..Default::default() }],
        ..Kubeconfig::default()
    };
    let mut config = kube::Config::try_from(kubeconfig).map_err(|error| anyhow!(first_line(&error)))?;
    if config.cluster_url.scheme().is_none() {
        bail!("the server {} does not start with https://", config.cluster_url);
    }
    // As in Go, HTTPS_PROXY does not apply to this machine itself.
    if !own_proxy && is_loopback(&config.cluster_url) {
        config.proxy_url = None;
    }
    // Otherwise the system's authorities are loaded although none is needed, and there may be none.
    if config.accept_invalid_certs || config.cluster_url.scheme_str() == Some("http") {
        config.root_cert.get_or_insert_default();
    }
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Ok(config)
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A kubeconfig on the node, whose paths are the node's own.
struct NodeKubeconfig<'a> {
    root: &'a Root,
    dir: &'a Path,
    cluster: Cluster,
    user: AuthInfo,
}

impl<'a> NodeKubeconfig<'a> {
    fn read(root: &'a Root, path: &'a Path) -> Result<Self> {
        let parsed = kubeconfig::parse(&root.read_text(path)?).map_err(anyhow::Error::msg)?;
        let (cluster, user) = current(&parsed)?;
        let mut this = Self { root, dir: path.parent().unwrap_or(path), cluster, user };
        let authority = this.cluster.certificate_authority.take();
        this.cluster.certificate_authority_data =
            this.inline(this.cluster.certificate_authority_data.as_ref(), authority)?;
        Ok(this)
    }

    fn file(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.dir.join(name);
        self.root.read(&path, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", path.display()))
    }

    fn inline(&self, data: Option<&String>, file: Option<String>) -> Result<Option<String>> {
        match (data, file) {
            (None, Some(file)) => Ok(Some(BASE64.encode(self.file(&file)?))),
            _ => Ok(data.cloned()),
        }
    }

    /// The user, with nothing left for the client library to read or to run.
    fn resolved_user(&self) -> Result<AuthInfo> {
        let mut user = self.user.clone();
        let (certificate, key) = (user.client_certificate.take(), user.client_key.take());
        user.client_certificate_data = self.inline(user.client_certificate_data.as_ref(), certificate)?;
        if user.client_key_data.is_none() {
            user.client_key_data = self.inline(None, key)?.map(Into::into);
        }
        if let Some(file) = user.token_file.take() {
            user.token = Some(String::from_utf8_lossy(&self.file(&file)?).trim().into());
        }
        if let Some(provider) = &user.auth_provider {
            bail!("auth-provider {:?} is not supported; use an exec plugin", provider.name);
        }
        if let Some(plugin) = user.exec.take() {
            let issued = exec::run(self.root, self.dir, &plugin, &self.cluster)?;
            user.token = issued.token.map(Into::into);
            if let (Some(certificate), Some(key)) = (issued.client_certificate_data, issued.client_key_data) {
                user.client_certificate_data = Some(BASE64.encode(certificate));
                user.client_key_data = Some(BASE64.encode(key).into());
            }
        }
        Ok(user)
    }
}

fn from_kubeconfig(root: &Root, path: &Path, settings: &Kubernetes) -> Result<Vec<Route>> {
    let load = || {
        let mut kubeconfig = NodeKubeconfig::read(root, path)?;
        kubeconfig.cluster.server = settings.server.clone().or(kubeconfig.cluster.server);
        kubeconfig.cluster.insecure_skip_tls_verify =
            settings.insecure.then_some(true).or(kubeconfig.cluster.insecure_skip_tls_verify);
        let user = kubeconfig.resolved_user()?;
        config(kubeconfig.cluster, user)
    };
    let config = load().with_context(|| format!("cannot use {}", path.display()))?;
    Ok(vec![Route::new(config, &path.display().to_string())])
}

/// The Service's address comes last, because it breaks together with the pod network.
fn from_service_account(
    root: &Root,
    settings: &Kubernetes,
    kubelet_kubeconfig: Option<&Path>,
    pod: &Pod,
) -> Result<Vec<Route>> {
    let read = |name: &str| {
        let path = pod.account_dir.join(name);
        Root::own().read_text(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let user = AuthInfo { token: Some(read("token")?.trim().into()), ..AuthInfo::default() };
    let kubelet = kubelet_kubeconfig.and_then(|path| NodeKubeconfig::read(root, path).ok());
    let kubelet = kubelet.map(|kubeconfig| kubeconfig.cluster).unwrap_or_default();

    // The kubelet's address may have a certificate from another authority than the Service's.
    let kubelet_authority = kubelet.certificate_authority_data.and_then(|data| BASE64.decode(data).ok());
    let authorities = [read("ca.crt")?.into_bytes(), kubelet_authority.unwrap_or_default()].join(&b'\n');
    let to = |server: &str, tls_server_name: Option<String>| {
        let cluster = Cluster {
            server: Some(server.into()),
            certificate_authority_data: Some(BASE64.encode(&authorities)),
            tls_server_name,
            insecure_skip_tls_verify: settings.insecure.then_some(true),
            ..Cluster::default()
        };
        config(cluster, user.clone())
    };

    let direct = match (&settings.server, kubelet.server) {
        (Some(server), _) => Some(to(server, None).context("cannot use kubernetes.server")?),
        // The token must not travel in the clear.
        (None, Some(server)) if server.starts_with("https://") => to(&server, kubelet.tls_server_name).ok(),
        _ => None,
    };
    // A local load balancer passes on a certificate that need not name the loopback address.
    let renamed = direct.clone().filter(|config| is_loopback(&config.cluster_url)).map(|mut config| {
        config.tls_server_name = Some(SERVICE_NAME.into());
        config
    });
    let configs = direct.into_iter().chain(renamed).chain([to(&pod.service_url, None)?]);
    Ok(configs.map(|config| Route::new(config, "the pod's service account")).collect())
}
