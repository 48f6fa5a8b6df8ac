//! Podman's API service on a private socket. Most Podman users have none running. The hx processes of one
//! home share it, and it leaves by itself when it has been idle.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::getuid;

use crate::error::{AboutPath, Error, Result};
use crate::machine::store::{Home, create_private_dir};

const IDLE_SEC: &str = "30";
const START_PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(5);

pub struct Service {
    socket: PathBuf,
    /// Holds the service's process id, and is the lock for starting it.
    pid_file: PathBuf,
    log: PathBuf,
}

impl Service {
    pub fn new(home: &Home) -> Result<Self> {
        // A socket's path may have about 100 bytes, so it cannot go in a home that may be anywhere.
        let runtime_dir = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|dir| dir.is_dir());
        let dir = runtime_dir.unwrap_or_else(|| "/tmp".into()).join(format!("hx-{}", getuid()));
        create_private_dir(&dir)?;
        let metadata = fs::symlink_metadata(&dir).cannot("read", &dir)?;
        if metadata.uid() != getuid().as_raw() || metadata.mode() & 0o077 != 0 {
            return Err(Error::failure(format!("{} is not private to you", dir.display()))
                .hint("remove it, or set XDG_RUNTIME_DIR"));
        }
        let socket = dir.join(format!("{}.sock", home.label()?));
        Ok(Self { socket, pid_file: home.path().join("podman.pid"), log: home.path().join("podman.log") })
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    pub async fn ensure_running(&self) -> Result<()> {
        let mut pid_file =
            File::options().create(true).append(true).open(&self.pid_file).cannot("open", &self.pid_file)?;
        let started = Instant::now();
        let mut child: Option<std::process::Child> = None;
        while UnixStream::connect(&self.socket).is_err() {
            let ending = child.as_mut().and_then(|child| child.try_wait().transpose());
            if ending.is_some() || started.elapsed() > START_PATIENCE {
                let log = fs::read_to_string(&self.log).unwrap_or_default();
                let why = match (log.lines().rfind(|line| !line.trim().is_empty()), ending) {
                    (Some(line), _) => line.to_owned(),
                    (None, Some(Ok(status))) => format!("it printed nothing, and ended with {status}"),
                    (None, Some(Err(error))) => error.to_string(),
                    (None, None) => format!("it did not answer within {} s", START_PATIENCE.as_secs()),
                };
                return Err(Error::failure(format!("Podman's API service did not start: {why}"))
                    .hint("check that `podman info` works"));
            }
            // The process that held the lock before may have just started it.
            if child.is_none() && pid_file.try_lock().is_ok() && UnixStream::connect(&self.socket).is_err() {
                let spawned = child.insert(self.spawn()?);
                pid_file
                    .set_len(0)
                    .and_then(|()| writeln!(pid_file, "{}", spawned.id()))
                    .cannot("write", &self.pid_file)?;
            }
            tokio::time::sleep(RETRY).await;
        }
        Ok(())
    }

    fn spawn(&self) -> Result<std::process::Child> {
        let _ = fs::remove_file(&self.socket);
        let mut podman = Command::new("podman");
        podman
            .args(["system", "service", "--time", IDLE_SEC, &self.url()])
            .env_remove("CONTAINER_HOST")
            .current_dir("/");
        // It must outlive Ctrl-C, which is when hx needs it to stop the containers.
        podman
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&self.log).cannot("create", &self.log)?)
            .process_group(0);
        podman.spawn().cannot("run", "podman".as_ref())
    }
}
