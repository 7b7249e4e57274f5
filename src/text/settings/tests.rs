use proptest::proptest;

use super::mask_values;

#[test]
fn ordinary_settings_stay_as_they_are() {
    let conflist = r#"{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "mtu": 1450, "ipMasq": true,
   "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/24"}]], "routes": [{"dst": "::/0"}]}}]}
"#;
    let kubelet = "---
apiVersion: kubelet.config.k8s.io/v1beta1
cgroupDriver: systemd
clusterDNS:
- 10.96.0.10
authorization:
  mode: Webhook
evictionHard: {memory.available: 100Mi, nodefs.available: 10%}
tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet.key
runtimeRequestTimeout: 2m0s
maxOpenFiles: 1000000
#maxPods: 110
";
    let containerd = r#"version = 2
disabled_plugins = [
  "cri",
]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.9"
  runtime_type = 'io.containerd.runc.v2'
  SystemdCgroup = true
  endpoint = ["https://mirror.example/v2"]
"#;
    let unit = r#"[Service]
After=network-online.target containerd.service
Environment="KUBELET_ARGS=--node-ip=192.0.2.7 --v=2" "HTTPS_PROXY=http://proxy.example:3128"
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_ARGS --hostname-override w1 \
  --feature-gates=A=true,B=false --cgroup-driver=systemd
LimitNOFILE=1048576
"#;
    let environment =
        "KUBELET_EXTRA_ARGS=--max-pods=250 --fail-swap-on=false\r\nexport NO_PROXY='.svc,.local'\r\n";
    for text in [conflist, kubelet, containerd, unit, environment] {
        assert_eq!(mask_values(text), text);
    }
}

#[test]
fn a_value_under_any_other_key_is_hidden() {
    for text in [
        r#"{"name": "n", "pass": "hunter2", "psk": "hunter2", "auth": "hunter2==", "sesame": "a\"hunter2"}"#,
        r#"{"sesame": ["hunter2", {"name": "n"}, "hunter2"], "name": "n" "pin": 2222}"#,
        r#"{"sesame": "user:hunter2", "hook": "https://chat.example/hunter2", "sesame": 22222222}"#,
        r#"{"name": "n", "sesame": "hunter2"#,
        "sesame: hunter2: x\nname: n\nhunter2",
        "sesame: |\n  /hunter2/abc\n  hunter2=\n  hunter2==\n  user:hunter2",
        "env:\n- name: A\n  value: hunter2",
        "name: n # the password is hunter2\n#sesame = 'hunter2'",
        "sesame = \"\"\"\nhunter2\n\"\"\"",
        "SESAME=hunter2=x\nSESAME='two hunter2'",
        r#"Environment="SESAME=two hunter2" OTHER=hunter2"#,
        "ExecStart=/usr/bin/k3s agent --token hunter2 --sesame=hunter2 -phunter2 \\\n  --token --hunter2 hunter2",
        r#"args = ["--sesame", "hunter2", "--token=hunter2"]"#,
    ] {
        let shown = mask_values(text);
        assert!(!shown.contains("hunter") && !shown.contains("2222"), "{shown}");
    }
}

proptest! {
    #[test]
    fn any_text_keeps_its_lines(text in r#"([-\[\]{}"'\\:=#, \n\r\té|]|args|--a|name){0,40}"#) {
        assert_eq!(mask_values(&text).matches('\n').count(), text.matches('\n').count());
    }
}
