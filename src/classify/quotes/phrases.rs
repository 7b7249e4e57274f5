//! The phrases with which the kubelet (1.17 to 1.35), dockershim, containerd and CRI-O start to speak
//! of one pod's containers, volumes or images.

/// What follows a phrase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// What the pod's processes printed or answered.
    Output,
    /// Text from the pod's spec or status.
    Spec,
    /// An object of the pod's, and after the given text the program's own words again.
    Object(&'static str),
    /// The program's own error, which at some point may name a command, a path or an image of the pod's.
    Operation,
    /// The same, until a volume's driver speaks.
    Volume,
    /// An error about a Secret or a ConfigMap that a pod named. The name comes before the phrase.
    Watch,
}

pub struct Phrase {
    /// At least ten bytes that escaping leaves alone, so that the prefilter can look for it.
    pub text: &'static str,
    pub kind: Kind,
    /// Whether some release prints the pod's text unescaped here, so that it can run on into further lines.
    /// Such a line has to be read even if no rule could match it.
    pub may_spill: bool,
}

const fn escaped(text: &'static str, kind: Kind) -> Phrase {
    Phrase { text, kind, may_spill: false }
}

const fn raw(text: &'static str, kind: Kind) -> Phrase {
    Phrase { text, kind, may_spill: true }
}

use Kind::{Object, Operation, Output, Spec, Volume, Watch};

pub const PHRASES: &[Phrase] = &[
    // Probes, in the log and in Events.
    escaped("Probe failed", Output),
    escaped("Probe succeeded with", Output),
    escaped("Exec probe response", Output),
    raw("ness probe for ", Output),
    raw("Startup probe for ", Output),
    raw("Probe failed for ", Output),
    escaped("Probe succeeded for ", Spec),
    escaped("Probe terminated redirects", Spec),
    raw("Exec-Probe ", Spec),
    raw("HTTP-Probe ", Spec),
    escaped("ness probe failed", Output),
    escaped("Startup probe failed", Output),
    escaped("ness probe warning", Output),
    escaped("Startup probe warning", Output),
    escaped(" probe errored", Operation),
    escaped("Probe errored", Operation),
    // Hooks.
    raw("lifecycle hook", Output),
    raw("PreStop hook failed", Output),
    raw("preStop hook for container", Output),
    raw("execute PostStartHook", Output),
    raw("PostStartHookError", Output),
    raw("PostStart Hook Failed", Output),
    // Commands that are run in a container.
    raw("] ExecSync ", Spec),
    raw("ExecSync cmd from", Operation),
    raw("Exec cmd from", Operation),
    escaped("ExecSync for ", Operation),
    escaped(" with command [", Spec),
    escaped(" outputs - stdout: ", Spec),
    // Specs, statuses with their termination messages, and Events.
    raw("Container{Name:", Object(" start failed in pod ")),
    raw("Container {Name:", Spec),
    raw("Pod{ObjectMeta:", Spec),
    raw("Annotations:map[", Spec),
    raw("ContainerStateTerminated{", Spec),
    raw("Container start failed in pod", Spec),
    raw("Creating container in pod", Spec),
    raw("Backing Off restarting", Spec),
    raw("computePodActions got", Spec),
    raw("Status for pod ", Spec),
    raw("same status for pod", Spec),
    raw("status is inconsistent with cached", Spec),
    raw(" podStatus=", Spec),
    escaped("Patch status for pod", Spec),
    escaped("failed to patch status ", Object(" for pod ")),
    escaped("v1.Event{TypeMeta:", Object("}': '")),
    raw("&Event{ObjectMeta:", Spec),
    raw("ontainers{", Operation),
    // Annotations that network plugins repeat.
    raw("parsePodNetwork", Spec),
    raw("a network-attachment-definition", Spec),
    escaped("failed to parse bandwidth", Spec),
    // Containers.
    escaped("StartContainer", Operation),
    escaped("CreateContainer", Operation),
    escaped("RunContainerError", Operation),
    raw(" start failed", Operation),
    raw("OCI runtime ", Operation),
    raw("Container creation error", Operation),
    raw("container create failed", Operation),
    raw("load seccomp profile", Spec),
    // Images.
    raw("default image tag", Spec),
    raw("from image service failed", Operation),
    escaped("PullImage ", Operation),
    escaped("ErrImagePull", Operation),
    raw("ailed to pull image", Operation),
    raw("Pull image ", Operation),
    escaped("ulling image", Operation),
    escaped("ImageStatus ", Operation),
    escaped("hecking image status", Operation),
    raw("retrieve pull secret", Spec),
    raw("retrieve some image pull secrets", Spec),
    // Volumes.
    raw("t get secret ", Spec),
    raw("t get configMap ", Spec),
    raw("subPath for volumeMount", Spec),
    raw("determine if subPath", Spec),
    escaped("*v1.Secret", Watch),
    escaped("*v1.ConfigMap", Watch),
    raw("(durationBeforeRetry ", Volume),
    escaped("ountVolume.", Volume),
    raw("Mount failed: ", Volume),
    raw("kubernetes.io/csi: ", Volume),
    raw("Error preparing data for", Spec),
    raw("driver call failed", Spec),
    escaped("attach or mount volumes", Volume),
    escaped("Error processing volume", Volume),
];
