use crate::error::Result;
use crate::report::display;

/// Print a script that completes hx's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  hx completions bash > ~/.local/share/bash-completion/completions/hx")]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<u8> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::help::command(), "hx", &mut script);
    display::print_bytes(|out| out.write_all(&script)).map(|()| 0)
}
