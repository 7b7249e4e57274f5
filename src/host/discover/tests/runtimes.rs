//! Which runtime daemon counts, and what its config says.

use std::path::PathBuf;

use super::*;
use crate::host::CgroupDriver;

const CONFIG: &str = "/etc/containerd/config.toml";
const OLD: &str = "plugins.'io.containerd.grpc.v1.cri'";
const NEW: &str = "plugins.'io.containerd.cri.v1.runtime'";

fn with_release(node: &Scratch, release: &str) -> Layout {
    let mut settings = Settings::default();
    settings.node.runtime_version = Some(release.into());
    discover(&node.root, &settings)
}

fn path(text: &str) -> Option<PathBuf> {
    Some(text.into())
}

#[test]
fn containerd_reads_only_the_drop_ins_that_its_config_imports() {
    let node = Scratch::running("kubeadm");
    node.write("/etc/containerd/conf.d/net-1.toml", &format!("version = 3\n[{NEW}.cni]\nconf_dir = '/a'"));
    for (imports, conf_dir) in [
        ("", "/etc/cni/net.d"),
        ("imports = ['conf.d/*.toml']", "/a"),
        ("imports = ['/etc/containerd/*.d/*-[0-9].t*']", "/a"),
        ("imports = ['conf.d/*.conf', '*/[']", "/etc/cni/net.d"),
    ] {
        node.write(CONFIG, &format!("version = 3\n{imports}"));
        assert_eq!(with_release(&node, "2.2.0").cni.conf_dir, Path::new(conf_dir), "{imports}");
    }
}

#[test]
fn the_release_and_the_configs_version_decide_which_section_counts() {
    let node = Scratch::running("kubeadm");
    let old = format!("[{OLD}.cni]\nconf_dir = '/old'\nbin_dir = '/old-bin'\n");
    let both = format!("{old}[{NEW}.cni]\nconf_dir = '/new'");
    for (release, schema, sections, dirs) in [
        ("1.7.24", 2, &both, "/old /old-bin"),
        ("2.0.7", 2, &both, "/new /opt/cni/bin"),
        ("2.1.9", 2, &both, "/new /old-bin"),
        ("2.0.7", 2, &old, "/old /old-bin"),
        ("2.2.0", 3, &old, "/etc/cni/net.d /opt/cni/bin"),
        ("2.3.4", 3, &old, "/old /old-bin"),
        ("2.3.4", 4, &old, "/etc/cni/net.d /opt/cni/bin"),
    ] {
        node.write(CONFIG, &format!("version = {schema}\n{sections}"));
        assert_eq!(directories(&with_release(&node, release)), dirs, "{release}, version {schema}");
    }
}

#[test]
fn of_two_containerds_the_one_on_the_kubelets_socket_counts_running_or_not() {
    let node = Scratch::running("kubeadm");
    let command = "/usr/bin/containerd --config /etc/pods/containerd.toml";
    let config = format!("version = 2\n[grpc]\naddress = '/run/pods.sock'\n[{OLD}.cni]\nconf_dir = '/a'");
    node.write("/etc/pods/containerd.toml", &config);
    node.write("/etc/systemd/system/pods.service", &format!("ExecStart={command}"));
    node.write("/etc/systemd/system/multi-user.target.wants/pods.service", "");
    node.start(&format!("{KUBELET} --container-runtime-endpoint=unix:///var/run/pods.sock"), 30);
    node.start(&format!("720 1 containerd /system.slice/pods.service {command}"), 20);
    for pid in [Some(720), None] {
        let Layout { runtime, cni, .. } = layout(&node);
        assert_eq!((runtime.pid, runtime.unit.as_deref()), (pid, Some("pods.service")));
        assert_eq!(cni.conf_dir, Path::new("/a"));
        _ = fs::remove_dir_all(node.path("/proc/720"));
    }
}

#[test]
fn a_link_to_containerds_socket_is_the_same_socket() {
    let node = Scratch::running("kubeadm");
    fs::create_dir(node.path("/run")).unwrap();
    symlink("containerd/containerd.sock", node.path("/run/cri.sock")).unwrap();
    node.start(&format!("{KUBELET} --container-runtime-endpoint=unix:///run/cri.sock"), 30);
    assert_eq!(layout(&node).runtime.pid, Some(700));
}

#[test]
fn containerds_settings_are_read() {
    let node = Scratch::running("kubeadm");
    let runtime = layout(&node).runtime;
    assert_eq!(runtime.socket, path("/run/containerd/containerd.sock"));
    assert_eq!((runtime.root_dir, runtime.state_dir), (path("/var/lib/containerd"), path("/run/containerd")));
    assert_eq!((runtime.cgroup_driver, runtime.oci_runtime), (Some(CgroupDriver::Cgroupfs), path("runc")));
    assert_eq!(runtime.config_files, [Path::new(CONFIG)]);

    let options = "containerd.runtimes.runc.options]\nSystemdCgroup = true\nBinaryName = '/opt/crun'";
    let images = "plugins.'io.containerd.cri.v1.images'.pinned_images";
    for (release, sections) in [
        ("1.7.24", format!("version = 2\n[{OLD}]\nsandbox_image = 'pause:9'\n[{OLD}.{options}")),
        ("2.1.9", format!("version = 3\n[{images}]\nsandbox = 'pause:9'\n[{NEW}.{options}")),
    ] {
        node.write(CONFIG, &format!("root = '/data'\n{sections}"));
        let runtime = with_release(&node, release).runtime;
        assert_eq!((runtime.root_dir, runtime.oci_runtime), (path("/data"), path("/opt/crun")));
        assert_eq!(runtime.cgroup_driver, Some(CgroupDriver::Systemd));
        assert_eq!(runtime.sandbox_image.as_deref(), Some("pause:9"));
    }
    node.write(CONFIG, "version = ");
    assert_eq!(layout(&node).runtime.cgroup_driver, None);
}

#[test]
fn crios_settings_are_read() {
    let node = Scratch::running("openshift4");
    node.write("/etc/containers/storage.conf", "[storage]\ngraphroot = '/data'");
    let drop_in =
        "[crio.image]\npause_image = 'pause:9'\n[crio.runtime.runtimes.runc]\nruntime_path = '/opt/runc'";
    node.write("/etc/crio/crio.conf.d/50-site", drop_in);
    let runtime = layout(&node).runtime;
    assert_eq!((runtime.socket, runtime.root_dir), (path("/var/run/crio/crio.sock"), path("/data")));
    assert_eq!(
        (runtime.cgroup_driver, runtime.oci_runtime),
        (Some(CgroupDriver::Systemd), path("/opt/runc"))
    );
    assert_eq!((runtime.sandbox_image.as_deref(), runtime.config_files.len()), (Some("pause:9"), 3));
}

#[test]
fn dockers_data_directory_is_found_under_each_of_its_names() {
    for (file, text) in [
        ("/etc/docker/daemon.json", r#"{"data-root": "/data"}"#),
        ("/etc/docker/daemon.json", r#"{"graph": "/data"}"#),
        ("/etc/systemd/system/docker.service.d/data.conf", "ExecStart=/usr/bin/dockerd -H fd:// -g /data"),
    ] {
        let node = Scratch::stopped("rke");
        fs::rename(node.path("/var/lib/docker"), node.path("/data")).unwrap();
        node.write(file, text);
        let Layout { kubelet, runtime, .. } = layout(&node);
        assert_eq!((kubelet.fixed_name.as_deref(), runtime.root_dir), (Some("worker128"), path("/data")));
        assert_eq!([runtime.socket, runtime.docker_socket], [(); 2].map(|()| path("/var/run/docker.sock")));
    }
}
