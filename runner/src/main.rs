fn main() -> std::process::ExitCode {
    hx::main()
}
