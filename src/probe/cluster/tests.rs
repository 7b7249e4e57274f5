use serde_json::json;

use super::{Audit, served};
use crate::classify::Catalogue;
use crate::config::Settings;
use crate::kube::mock::{Reply, Server};
use crate::model::Outcome;

/// Kubernetes 1.11: no Leases, and CronJobs only in beta.
fn old_server() -> Server {
    let group = |version: &str| Reply::Json(json!({"versions": [{"groupVersion": version}]}));
    Server::start(move |request| match request.line.as_str() {
        "GET /version" => Reply::Json(json!({"gitVersion": "v1.11.0"})),
        "GET /apis/batch" => group("batch/v1beta1"),
        "GET /apis/batch/v1beta1" => {
            Reply::Json(json!({"resources": [{"name": "cronjobs", "kind": "CronJob"}]}))
        }
        "GET /apis/example.com" => group("example.com/v1"),
        "GET /apis/example.com/v1" => Reply::Json(
            json!({"resources": [{"name": "widgets"}, {"name": "gears"}, {"name": "gears/status"}]}),
        ),
        "GET /apis/apiextensions.k8s.io" => group("apiextensions.k8s.io/v1beta1"),
        "GET /apis/apiextensions.k8s.io/v1beta1" => {
            Reply::Json(json!({"resources": [{"name": "customresourcedefinitions"}]}))
        }
        line if line.contains("/api/v1/") || line.contains("limit=") => Reply::Status(403),
        _ => Reply::Status(404),
    })
}

#[test]
fn discovery_confirms_or_rules_out_and_says_which() {
    let server = old_server();
    let api = server.api();
    let reasons = Catalogue::load(&Settings::default()).unwrap().reasons;
    let (crd, resource) = (served::CRD_STATUS, "ApiResourceNotServed");
    for (reason, fields, expected) in [
        (served::LEASE, json!({}), Some("confirmed")),
        (crd, json!({"crd": "widgets.example.com"}), Some("confirmed")),
        (crd, json!({"crd": "gears.example.com"}), Some("ruled-out")),
        (crd, json!({"crd": "absent.example.com"}), Some("ruled-out")),
        (crd, json!({}), None),
        (resource, json!({"kind": "CronJob", "group_version": "batch/v1"}), Some("confirmed")),
        (resource, json!({"kind": "CronJob", "group_version": "batch/v1beta1"}), Some("ruled-out")),
        (resource, json!({"resource": "routes.route.openshift.io"}), Some("confirmed")),
        (resource, json!({"resource": "cronjobs.batch"}), Some("ruled-out")),
        (resource, json!({"kind": "CronJob"}), None),
    ] {
        let verdict = served::settle(&api, reason, &serde_json::from_value(fields.clone()).unwrap()).unwrap();
        assert_eq!(verdict.as_ref().map(|fault| fault.fields["discovery"].as_str()), expected, "{fields}");
        if let Some(fault) = verdict {
            let words = if served::is_confirmed(&fault) { "confirms" } else { "rules out" };
            let wording = &reasons[reason].variants[fault.variants[0].0];
            assert!(wording.summary.as_ref().unwrap().contains(words), "{fields}");
        }
    }
}

#[test]
fn what_is_forbidden_is_listed_as_not_checked_and_nothing_is_written() {
    let server = old_server();
    let report = Audit::of(&server.api(), &crate::model::Condition::BUILT_IN).unwrap().into_report();
    let with = |outcome| {
        report.checked.iter().filter(move |check| check.outcome == outcome).map(|check| check.name.as_str())
    };
    assert_eq!(
        with(Outcome::Unknown).collect::<Vec<_>>(),
        [
            "nodes",
            "last-applied annotations",
            "flannel's ConfigMap",
            "flannel's ConfigMap",
            "status subresources"
        ]
    );
    assert_eq!(with(Outcome::Pass).count(), 0);
    assert_eq!(report.faults.iter().map(|fault| fault.reason.as_str()).collect::<Vec<_>>(), [served::LEASE]);
    assert!(server.take().iter().all(|request| request.line.starts_with("GET ")));
}

#[test]
fn a_server_that_refuses_everything_is_an_error_and_not_a_clean_report() {
    for status in [401, 503] {
        let server = Server::start(move |_| Reply::Status(status));
        assert_eq!(
            Audit::of(&server.api(), &crate::model::Condition::BUILT_IN).unwrap_err().code(),
            Some(status)
        );
    }
}

#[test]
fn one_resource_that_times_out_does_not_end_the_audit() {
    let server = Server::start(|request| match request.line.as_str() {
        "GET /version" => Reply::Json(json!({"gitVersion": "v1.34.0"})),
        "GET /apis/policy" => Reply::Status(504),
        _ => Reply::Status(404),
    });
    let checked = Audit::of(&server.api(), &crate::model::Condition::BUILT_IN).unwrap().checked;
    assert!(
        checked.iter().any(|check| check.detail.starts_with("not checked: poddisruptionbudgets.policy: 504"))
    );
}

#[test]
fn only_a_single_plugins_version_key_may_have_another_case() {
    assert!(super::flannel::lacks_version(r#"{"CNIVersion": "0.3.1", "plugins": []}"#));
    assert!(!super::flannel::lacks_version(r#"{"CNIVersion": "0.3.1", "type": "flannel"}"#));
}
