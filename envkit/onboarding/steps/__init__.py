"""Plan the steps of onboarding, one subject a module. Each yields only what is still to do."""
