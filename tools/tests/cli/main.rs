//! The tests that run the tools. They share one binary, so that it is linked once.

mod bad_input;
mod browser;
mod cc;
mod docs;
mod editors;
mod options;
mod profiles;
mod reduce;
mod sandbox;
mod saved_files;
mod seeing;
mod tune;
