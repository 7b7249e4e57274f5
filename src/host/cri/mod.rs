//! A client for the few calls of the Container Runtime Interface that nodehound makes. None changes anything.

mod grpc;
mod messages;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use prost::Message;

use self::grpc::Connection;
use self::messages::{
    About, ListPodSandboxResponse, Named, RuntimeConfigResponse, StatusRequest, StatusResponse,
};
pub use self::messages::{PodSandbox, PodSandboxMetadata, RuntimeCondition};
use super::call::{self, CallError};
use super::{CgroupDriver, Root};

const V1: &str = "v1";
/// containerd before 1.6 and CRI-O before 1.20 have only this version.
const V1ALPHA2: &str = "v1alpha2";

/// Its calls share one connection and one deadline.
pub struct Cri {
    socket: PathBuf,
    timeout: Duration,
    deadline: Instant,
    version: Cell<&'static str>,
    connection: Cell<Option<Connection>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub conditions: Vec<RuntimeCondition>,
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&RuntimeCondition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }
}

impl Cri {
    /// Gives nothing for a copy, for a scratch tree, and in a pod that has not mounted the socket.
    ///
    /// A call to the socket of a stopped cri-dockerd starts it, so look for its process first.
    pub fn at(root: &Root, socket: &Path, timeout: Duration) -> Option<Self> {
        call::socket_path(root, socket).map(|socket| Self::new(socket, timeout))
    }

    fn new(socket: PathBuf, timeout: Duration) -> Self {
        Self {
            socket,
            timeout,
            deadline: Instant::now() + timeout,
            version: Cell::new(V1),
            connection: Cell::new(None),
        }
    }

    /// The version of the API in which the last call was answered.
    pub fn version(&self) -> &'static str {
        self.version.get()
    }

    fn call<R: Message + Default>(&self, method: &str, request: &impl Message) -> Result<R, CallError> {
        let attempt = |version: &str| {
            let left = || self.deadline.saturating_duration_since(Instant::now());
            let connection =
                self.connection.take().map_or_else(|| Connection::open(&self.socket, left()), Ok);
            let answer = connection.and_then(|connection| {
                let answer =
                    connection.call(&format!("runtime.{version}.{method}"), grpc::frame(request), left())?;
                // A connection on which a call has failed may be broken, so only this one is used again.
                self.connection.set(Some(connection));
                Ok(answer)
            });
            match answer {
                Err(CallError::TimedOut(_)) => Err(CallError::TimedOut(self.timeout)),
                answer => answer,
            }
        };
        match attempt(self.version()) {
            Err(CallError::Unimplemented(first)) if self.version() == V1 => match attempt(V1ALPHA2) {
                Err(CallError::Unimplemented(_)) => Err(CallError::Unimplemented(first)),
                answer => answer.inspect(|_| self.version.set(V1ALPHA2)),
            },
            answer => answer,
        }
    }

    pub fn status(&self) -> Result<Status, CallError> {
        let answer: StatusResponse = self.call("RuntimeService/Status", &StatusRequest { verbose: false })?;
        Ok(Status { conditions: answer.status.unwrap_or_default().conditions })
    }

    /// The config with which the runtime runs, as JSON in a form of its own. It may hold a registry's password.
    pub fn running_config(&self) -> Result<Option<String>, CallError> {
        let mut answer: StatusResponse =
            self.call("RuntimeService/Status", &StatusRequest { verbose: true })?;
        Ok(answer.info.remove("config"))
    }

    /// Every sandbox, ready or not, or only the one with this ID.
    pub fn sandboxes(&self, id: Option<&str>) -> Result<Vec<PodSandbox>, CallError> {
        let filter = About { object: id.map(|id| Named { name: id.into() }) };
        self.call("RuntimeService/ListPodSandbox", &filter).map(|answer: ListPodSandboxResponse| answer.items)
    }

    pub fn has_image(&self, image: &str) -> Result<bool, CallError> {
        let request = About { object: Some(Named { name: image.into() }) };
        self.call("ImageService/ImageStatus", &request).map(|answer: About| answer.object.is_some())
    }

    /// The driver that the runtime tells the kubelet to use. Older runtimes tell none.
    pub fn cgroup_driver(&self) -> Result<Option<CgroupDriver>, CallError> {
        match self.call("RuntimeService/RuntimeConfig", &()) {
            Ok(RuntimeConfigResponse { linux }) => Ok(linux.map(|linux| {
                if linux.uses_cgroupfs { CgroupDriver::Cgroupfs } else { CgroupDriver::Systemd }
            })),
            Err(CallError::Unimplemented(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
