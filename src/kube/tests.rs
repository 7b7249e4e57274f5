use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::credentials::{self, Pod};
use super::mock::{Reply, Server};
use super::{Api, Route, runtime};
use crate::config::Kubernetes;
use crate::host::Root;

const KUBECONFIG: &str = "/etc/kubelet.conf";

fn node_with(kubeconfig: &str) -> (tempfile::TempDir, Root) {
    let dir = tempfile::tempdir().unwrap();
    let root = Root::at(dir.path(), true).unwrap();
    fs::create_dir(root.join("/etc")).unwrap();
    fs::write(root.join(KUBECONFIG), kubeconfig).unwrap();
    (dir, root)
}

fn routes(root: &Root, pod: Option<&Pod>) -> anyhow::Result<Vec<Route>> {
    credentials::for_node(root, &Kubernetes::default(), Some(Path::new(KUBECONFIG)), pod)
}

fn authorization(server: &Server, root: &Root) -> String {
    Api::new(runtime().unwrap(), routes(root, None).unwrap()).get::<Value>("/version").unwrap();
    server.take().remove(0).authorization
}

#[test]
fn a_kubeconfigs_files_are_read_inside_the_root() {
    let server = Server::start(|_| Reply::Json(json!({})));
    let (_dir, root) = node_with(&server.kubeconfig(&json!({"tokenFile": "current"})));
    symlink("/etc/dated", root.join("/etc/current")).unwrap();
    fs::write(root.join("/etc/dated"), "inside\n").unwrap();
    assert_eq!(authorization(&server, &root), "Bearer inside");
}

#[test]
fn an_exec_plugin_gets_its_arguments_and_gives_the_token() {
    let server = Server::start(|_| Reply::Json(json!({})));
    let script = r#"case $KUBERNETES_EXEC_INFO in *'"interactive":false'*) echo "{\"status\": {\"token\": \"$0-$B\"}}"; esac"#;
    let exec = json!({"command": "sh", "args": ["-c", script, "a"], "env": [{"name": "B", "value": "b"}]});
    let (_dir, root) = node_with(&server.kubeconfig(&json!({"exec": exec})));
    assert_eq!(authorization(&server, &root), "Bearer a-b");
}

#[test]
fn a_broken_kubeconfig_gives_one_line_and_none_of_its_text() {
    let (_dir, root) = node_with("users:\n- name: u\n  user: {token: hunter2, exec: [}\n");
    let error = format!("{:#}", routes(&root, None).err().unwrap());
    assert!(error.starts_with("cannot use /etc/kubelet.conf: "), "{error}");
    assert!(!error.contains('\n') && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_pod_tries_the_kubelets_address_before_the_service() {
    let addresses = |server: &str| {
        let (dir, root) = node_with(&format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c}}}}]\nclusters: [{{name: c, cluster: {{server: '{server}'}}}}]"
        ));
        fs::write(dir.path().join("token"), "t").unwrap();
        fs::write(dir.path().join("ca.crt"), "").unwrap();
        let pod = Pod { account_dir: dir.path().into(), service_url: "https://service.invalid".into() };
        let described = |route| Api::new(runtime().unwrap(), vec![route]).describe();
        let routes = routes(&root, Some(&pod)).unwrap().into_iter().map(described);
        routes.map(|route| route.replace(" with the pod's service account", "")).collect::<Vec<_>>()
    };
    assert_eq!(addresses("https://api.invalid"), ["https://api.invalid", "https://service.invalid"]);
    assert_eq!(
        addresses("https://[::1]:1"),
        ["https://[::1]:1", "https://[::1]:1", "https://service.invalid"]
    );
    assert_eq!(addresses("http://api.invalid"), ["https://service.invalid"]);
}

#[test]
fn the_next_route_is_taken_and_kept() {
    let (refusing, serving) =
        (Server::start(|_| Reply::Status(401)), Server::start(|_| Reply::Json(json!(1))));
    let routes = [&refusing, &serving].map(|server| credentials::for_caller(&server.settings()).unwrap());
    let api = Api::new(runtime().unwrap(), routes.into_iter().flatten().collect());
    assert_eq!([api.get::<u8>("/a").unwrap(), api.get("/b").unwrap()], [1, 1]);
    assert_eq!((refusing.take().len(), serving.take().len()), (1, 2));
}

#[test]
fn a_huge_answer_is_an_error() {
    let server = Server::start(|_| Reply::Json(json!("x".repeat(3 << 20))));
    let error = server.api().get::<Value>("/version").unwrap_err();
    assert!(error.to_string().ends_with("larger than 2097152 bytes"), "{error}");
}

#[test]
fn a_list_follows_its_pages_and_waits_out_a_429() {
    let mut throttled = false;
    let server = Server::start(move |request| match request.line.as_str() {
        "GET /things?limit=250" => Reply::Json(json!({"metadata": {"continue": "a=b"}, "items": [1, 2]})),
        _ if !std::mem::replace(&mut throttled, true) => Reply::RetryAfter(0),
        "GET /things?limit=250&continue=a%3Db" => {
            Reply::Json(json!({"metadata": {"continue": ""}, "items": [3]}))
        }
        _ => Reply::Status(400),
    });
    let mut items = Vec::<u8>::new();
    server.api().patient().list("/things", |item| items.push(item)).unwrap();
    assert_eq!(items, [1, 2, 3]);
}

#[test]
fn a_version_1_client_certificate_can_be_used() {
    use base64::Engine;
    use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
    let key = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &ring::rand::SystemRandom::new());
    let key = base64::engine::general_purpose::STANDARD.encode(key.unwrap());
    let server = Server::start(|_| Reply::Json(json!({})));
    let (_dir, root) =
        node_with(&server.kubeconfig(&json!({"client-certificate": "crt", "client-key": "key"})));
    let label = "PRIVATE KEY";
    fs::write(root.join("/etc/key"), format!("-----BEGIN {label}-----\n{key}\n-----END {label}-----\n"))
        .unwrap();
    fs::copy(format!("{}/certificates/version-1.crt", crate::host::scratch::FIXTURES), root.join("/etc/crt"))
        .unwrap();
    assert_eq!(authorization(&server, &root), "");
}

#[test]
fn a_kubeconfig_may_omit_what_gos_client_lets_it_omit() {
    let text = "current-context: c\ncontexts: [{name: c, context: {user: b}}]\n\
                users: [{user: {tokenFile: first}}, {name: b, user: {tokenFile: second}}]";
    let user = super::kubeconfig::user(&super::kubeconfig::parse(text).unwrap());
    assert_eq!(user.token_file.as_deref(), Some("second"));
    assert!(!super::kubeconfig::parse("users: hunter2").unwrap_err().contains("hunter2"));
}
