fn main() -> std::process::ExitCode {
    fabricdns::cli::main()
}
