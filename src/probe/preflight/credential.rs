//! Would the API server let the kubelet in? The identity probe judges the certificate itself.

use std::path::PathBuf;

use serde_json::Value;

use super::findings::{Findings, KUBELET, REJOIN, Verdict, fault, unknown};
use super::kubelet::needed;
use super::{Question, programs};
use crate::config::Kubernetes;
use crate::host::Version;
use crate::kube::{self, Api, credentials, kubeconfig};
use crate::model::variant::node_would_not_rejoin;
use crate::model::{Outcome, Severity};

const ROW: &str = "API server";
/// From this release the kubelet lists Services by `spec.clusterIP`, which an older server refuses.
const SELECTS_SERVICES: Version = Version(1, 31, 0);

/// The kubeconfig's authority, key and token file, each with the key that names it.
fn named_files(
    path: &std::path::Path,
    config: &::kube::config::Kubeconfig,
) -> anyhow::Result<Vec<(&'static str, PathBuf)>> {
    let (cluster, user) = kubeconfig::current(config)?;
    // A file that also holds the certificate is the identity probe's to judge.
    let key = user.client_key.filter(|key| Some(key) != user.client_certificate.as_ref());
    let files = [
        ("certificate-authority", cluster.certificate_authority),
        ("client-key", key),
        ("tokenFile", user.token_file),
    ];
    let given =
        files.into_iter().filter_map(|(name, file)| Some((name, file.filter(|file| !file.is_empty())?)));
    Ok(given.map(|(name, file)| (name, path.with_file_name("").join(file))).collect())
}

pub fn files(question: &Question<'_>) -> Verdict {
    let layout = &question.next.layout;
    let Some(path) = &layout.kubelet.kubeconfig else { return unknown("the kubelet has none") };
    let can_bootstrap =
        layout.kubelet.bootstrap_kubeconfig.as_ref().is_some_and(|path| question.root().exists(path));
    if layout.data_dir.is_some() || can_bootstrap {
        return Ok(format!("{} is written anew if it is unusable", path.display()));
    }
    let config = question.text(path).and_then(|text| kubeconfig::parse(&text).ok());
    let Some(config) = config.filter(|config| !config.clusters.is_empty() || !config.auth_infos.is_empty())
    else {
        return unknown(format!(
            "{} cannot be read, so the files that it names are not known",
            path.display()
        ));
    };
    let unusable = |flaw: String| {
        fault(KUBELET, format!("its kubeconfig {} is unusable: {flaw}", path.display()))
            .field("path", path.display())
    };
    for (name, file) in named_files(path, &config).map_err(|error| unusable(error.to_string()))? {
        needed(question, &format!("{name} in its kubeconfig {}", path.display()), &file)?;
        let label = if name == "client-key" { "PRIVATE KEY-----" } else { "CERTIFICATE-----" };
        let is_damaged =
            name != "tokenFile" && question.text(&file).is_some_and(|text| text.matches(label).count() < 2);
        if is_damaged && question.root().is_live() {
            return Err(unusable(format!("its {name} {} holds no whole PEM block", file.display())).into());
        }
    }
    let plugin = kubeconfig::user(&config).exec.and_then(|exec| exec.command).map(PathBuf::from);
    if let Some(program) = plugin.filter(|program| program.is_absolute())
        && let Some(flaw) = programs::flaw(question, &program, &[])?
    {
        return Err(unusable(format!("its credential plugin {flaw}")).into());
    }
    Ok(format!("{} has the files that it names", path.display()))
}

/// Whether the kubeconfig or its certificate is gone, which the identity probe reports.
pub fn is_lost(question: &Question<'_>) -> bool {
    let Some(path) = &question.next.layout.kubelet.kubeconfig else { return false };
    let Some(text) = question.text(path) else { return true };
    let certificate =
        kubeconfig::parse(&text).ok().and_then(|config| kubeconfig::user(&config).client_certificate);
    certificate.is_some_and(|file| matches!(question.lacks(&path.with_file_name("").join(file)), Ok(true)))
}

/// Asks the server for its version with the kubeconfig on disk, which tries the address, the authority and the key.
pub fn server(question: &Question<'_>, release: Option<Version>, found: &mut Findings) {
    let (root, present) = (question.root(), &question.present.layout.kubelet);
    let is_wanted = !question.is_routine && root.is_own() && question.settings.kubernetes.enabled;
    let Some(path) = question.next.layout.kubelet.kubeconfig.as_ref().filter(|_| is_wanted) else { return };
    let Some(config) = question.text(path).and_then(|text| kubeconfig::parse(&text).ok()) else { return };
    let api = credentials::for_node(root, &Kubernetes::default(), Some(path), None)
        .and_then(|routes| Ok(Api::new(kube::runtime()?, routes)));
    let api = match api {
        Ok(api) => api,
        Err(error) => return found.row(ROW, Outcome::Unknown, format!("not asked: {error:#}")),
    };
    let verdict = match api.get::<Value>("/version") {
        Ok(answer) => skew(release, answer["gitVersion"].as_str().and_then(Version::find)),
        Err(error) => {
            let named = named_files(path, &config).unwrap_or_default();
            let files = named.iter().map(|(_, file)| file).chain([path]);
            // A server that is away is no fault of this node, unless the way to it has just been changed.
            let is_edited = present.started.is_some()
                && (present.kubeconfig.as_ref() != Some(path)
                    || question.changed_since(present.started, files));
            let flaw = format!("{}: {error}", api.describe());
            match error.code() {
                Some(403) => Ok(format!("{} knows the credential", api.describe())),
                None if is_edited => Err(fault(REJOIN, flaw).field("path", path.display()).into()),
                Some(401) if is_edited => Err(fault(REJOIN, flaw).field("path", path.display()).into()),
                _ => unknown(flaw),
            }
        }
    };
    found.add(ROW, verdict);
}

fn skew(kubelet: Option<Version>, server: Option<Version>) -> Verdict {
    let Some(server) = server else { return Ok("it accepts the kubeconfig".into()) };
    let Some(kubelet) = kubelet.filter(|kubelet| (kubelet.0, kubelet.1) > (server.0, server.1)) else {
        return Ok(format!("release {server} accepts the kubeconfig"));
    };
    let flaw = format!("kubelet {kubelet} is newer than the API server, {server}");
    let fault = match kubelet >= SELECTS_SERVICES && server < SELECTS_SERVICES {
        true => fault(REJOIN, format!("{flaw}, which refuses its list of Services, so no pod would start")),
        false => fault(REJOIN, format!("{flaw}, which Kubernetes does not support")).severity(Severity::Info),
    };
    Err(fault.variant(node_would_not_rejoin::SKEW).into())
}
