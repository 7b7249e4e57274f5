//! What the shipped units and manifests must say to work on the platforms that they are for.

use std::fs;

use crate::harness::PROJECT;

fn read(path: &str) -> String {
    fs::read_to_string(format!("{PROJECT}/{path}")).unwrap()
}

/// The Machine Config Operator enables units before it switches the image, and fails on one that is absent.
#[test]
fn the_image_enables_the_units_and_the_machine_config_does_not() {
    let config: serde_json::Value =
        serde_saphyr::from_str(&read("packaging/openshift/machineconfig.yaml")).unwrap();
    assert!(config["spec"]["osImageURL"].is_string() && config["spec"]["config"]["systemd"].is_null());
    let image = read("packaging/openshift/Containerfile");
    assert!(image.contains("systemctl enable nodehound.service nodehound-hostname.service"));
}

#[test]
fn the_boot_repair_runs_after_openshifts_units_that_set_the_hostname() {
    let unit = read("systemd/nodehound-hostname.service");
    let after: Vec<_> =
        unit.lines().filter_map(|line| line.strip_prefix("After=")).flat_map(str::split_whitespace).collect();
    for name in
        ["gcp-hostname", "openstack-hostname", "powervs-hostname", "vsphere-hostname", "ovs-configuration"]
    {
        assert!(after.contains(&format!("{name}.service").as_str()), "{name}");
    }
}

#[test]
fn the_openshift_steps_choose_a_port_that_is_open_between_nodes() {
    let steps = read("docs/openshift.md");
    let port: u16 =
        steps.split_once("--set port=").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!((9000..=9999).contains(&port));
}

#[test]
fn the_unit_and_the_image_tune_the_allocator_alike() {
    let tunables = |file| {
        read(file).lines().find_map(|line| Some(line.split_once("GLIBC_TUNABLES=")?.1.to_owned())).unwrap()
    };
    assert_eq!(tunables("systemd/nodehound.service"), tunables("packaging/shell/Containerfile"));
}
