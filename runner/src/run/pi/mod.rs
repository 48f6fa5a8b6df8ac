//! What a run needs on the host for pi alone.

mod login;
