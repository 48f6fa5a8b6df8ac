//! Which logins and secrets a container gets.

use std::path::PathBuf;

use hx_contract::mask;
use hx_contract::providers::LOGIN_FILES;
use hx_contract::vars::{self, Vars};

use super::InputFile;
use crate::machine::config::credential::Credential;
use crate::machine::config::variables::Gathered;
use crate::machine::home::home_relative;

/// What a container is trusted with.
pub(super) struct Access {
    pub vars: Vars,
    /// The variable that the model's login rests on.
    pub key: Option<String>,
    pub auth_file: Option<PathBuf>,
    pub withheld: Vec<String>,
    /// By name, whether they are passed or not.
    pub secret_values: Vec<(String, String)>,
}

impl Access {
    pub fn grant(Gathered { all, secrets }: &Gathered, credential: Credential, pass_secrets: bool) -> Self {
        let is_withheld = |name: &String| !pass_secrets && secrets.contains(name) && name != vars::NPM_TOKEN;
        let mut access = Self {
            vars: all.0.iter().filter(|(name, _)| !is_withheld(name)).collect(),
            key: None,
            auth_file: None,
            withheld: secrets.iter().filter(|name| is_withheld(name)).cloned().collect(),
            secret_values: secrets.iter().filter_map(|name| Some((name.clone(), all.string(name)?))).collect(),
        };
        match credential {
            Credential::Variables { key, values } => {
                access.withheld.retain(|name| !values.0.contains_key(name));
                let is_a_path = LOGIN_FILES.iter().any(|(variable, _)| *variable == key);
                let is_secret = |name: &String| (*name == key && !is_a_path) || mask::is_secret(name, &values);
                access.secret_values.extend(values.0.clone().into_iter().filter(|(name, _)| is_secret(name)));
                access.vars.0.extend(values.0);
                access.key = Some(key);
            }
            Credential::AuthFile(path) => access.auth_file = Some(path),
            Credential::None => {}
        }
        access
    }

    /// A path that leads to no file here is left as it is, since it may be one in the container.
    pub fn take_login_files(&mut self) -> Vec<InputFile> {
        let mut files = Vec::new();
        for (variable, name) in LOGIN_FILES.into_iter().filter(|(variable, _)| self.key.as_deref() == Some(variable)) {
            if let Some(source) = self.vars.text(variable).and_then(|path| home_relative(path).canonicalize().ok()) {
                self.vars.0.remove(variable);
                files.push(InputFile { variable, name, source });
            }
        }
        files
    }

    /// The container knows a secret only by its name, and hx also by where its value came from.
    pub fn list_secrets(&mut self) {
        let is_unnoticed = |(name, value): &&(String, String)| {
            self.vars.text(name).is_some() && mask::is_long_enough(value) && !mask::is_secret(name, &self.vars)
        };
        let mut names = Vec::from_iter(self.secret_values.iter().filter(is_unnoticed).map(|(name, _)| name.clone()));
        if !names.is_empty() {
            names.extend(self.vars.string(vars::SECRET_VARS));
            self.vars.set(vars::SECRET_VARS, names.join(","));
        }
    }
}
