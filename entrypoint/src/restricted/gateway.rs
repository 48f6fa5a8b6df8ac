//! The image as a gateway, in a container where no agent runs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hx_contract::restricted::{GATEWAY_ARG, READY, RUNS_DIR, SOCKET, SOCKET_DIR_OF_GATEWAY};
use hx_contract::vars::Vars;
use hx_gateway::Keeper;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::UnixListener;

use crate::Stop;
use crate::processes::Cancellation;
use crate::setup::{self, Outside};

/// The HTTP client reads its proxy and certificates from the process's own variables. So if those must change,
/// the program starts again with the new ones, and a second argument says that it has.
pub async fn run(vars: &Vars, has_started_again: bool) -> u8 {
    let Outside { changes, warnings } = if has_started_again { Outside::default() } else { Outside::find(vars) };
    warnings.iter().for_each(|warning| eprintln!("hx gateway: {warning}"));
    let ended = if changes.0.is_empty() {
        serve(vars).await
    } else {
        let error = Command::new("/proc/self/exe").args([GATEWAY_ARG, "again"]).envs(changes.0).exec();
        Err(Stop::while_doing("start the gateway")(error))
    };
    let Err(stop) = ended else { return 0 };
    eprintln!("hx gateway: {}", stop.msg);
    stop.reason.exit_code()
}

async fn serve(vars: &Vars) -> Result<(), Stop> {
    let mut cancellation = Cancellation::listen()?;
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    setup::write_ca_bundle(vars)?;
    let runs_dir = Some(PathBuf::from(RUNS_DIR)).filter(|dir| dir.is_dir());
    let keeper = Keeper::new(vars, setup::built_in_prices(), runs_dir.clone())?;

    let socket = Path::new(SOCKET_DIR_OF_GATEWAY).join(SOCKET);
    let listen = || {
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket)?;
        // The token admits a client, whatever its uid.
        fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
        runs_dir.iter().try_for_each(|dir| fs::write(dir.join(READY), ""))?;
        std::io::Result::Ok(listener)
    };
    let listener = listen().map_err(Stop::while_doing("listen on the gateway's socket"))?;
    tokio::select! { () = keeper.serve(listener) => {}, _ = cancellation.next() => {} }
    Ok(())
}
