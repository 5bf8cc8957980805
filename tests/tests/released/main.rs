//! What has been released stays: stored formats, and the names that scripts and settings use.

mod commands;
mod copies;
mod http;
mod journal;
mod json;
mod paths;
mod settings;
