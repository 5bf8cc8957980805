pub fn command() -> clap::Command {
    todo!()
}
