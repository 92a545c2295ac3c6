"""The order of `check`'s findings, and how much each weighs.

A customer's fault is the customer's to repair, so it is a warning and fails nothing, unless that
customer's account is the one being checked. What calls out is imported on use, which halves the
time of `--offline`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import click

from bridge.config import Account, Config, ConfigError, EndpointSettings, Source
from bridge.config.accounts_dir import AccountsDir
from bridge.config.errors import shown
from bridge.store.kafka import Finding


@dataclass
class Checkup:
    accounts_dir: AccountsDir
    only: str | None  # the one account to check
    say: Callable[[str, str], None]
    errors: int = 0

    def examine_files(self) -> None:
        config = self.accounts_dir.config
        if config.folder_fault:
            self._tell(Finding("error", config.folder_fault))
        if self.only and self.only in config.refused:
            raise ConfigError(config.refused[self.only])
        if self.only is not None and self.only not in config.accounts:
            raise click.BadParameter(
                f"no account is named {shown(self.only)}", param_hint="--account"
            )
        if self.only not in config.customers:
            for caution in config.cautions():
                self.say("warning", caution)
            for finding in _examine_endpoints(_of_main_file(self._endpoints(config))):
                self._tell(finding)
        if config.accounts_dir and self.only is None:
            valid = len(config.customers.keys() - config.refused.keys())
            if not config.folder_fault:
                self.say("ok", f"{config.accounts_dir} has {valid} valid file{'s' * (valid != 1)}")
            for name, problem in config.refused.items():
                self.say("warning", f"account {name}: {problem}")
        for name in sorted(self._accounts(config).keys() & config.customers.keys()):
            customer = config.customers[name]
            fatal = set(customer.mismatches()) if self.only else set()
            for caution in customer.cautions():
                level: Literal["error", "warning"] = "error" if caution in fatal else "warning"
                self._tell(Finding(level, f"account {name}: {caution}"))
            self._tell_of_customer(name, _examine_endpoints(customer.endpoints))

    async def examine_all(self, source: Source, main: Config) -> None:
        from bridge.cli.check_routes import routes, tls_files
        from bridge.cli.check_store import examine_store
        from bridge.cli.check_tokens import examine_tokens

        provisional = self.accounts_dir.config.stored_in(main.data_dir)
        findings, stored = await examine_store(source, provisional)
        self.accounts_dir.start(main, stored.traces)  # only the store knows whose a token is
        self.examine_files()
        config = self.accounts_dir.config
        accounts, endpoints = self._accounts(config), self._endpoints(config)
        own_accounts = {
            name: each for name, each in accounts.items() if name not in config.customers
        }
        own_endpoints = _of_main_file(endpoints)
        findings += routes(config, accounts, endpoints if self.only else own_endpoints)
        for finding in *findings, *tls_files(own_accounts, own_endpoints):
            self._tell(finding)
        customers = [name for name in accounts if name in config.customers]
        for name in customers:
            self._tell_of_customer(name, tls_files({}, config.customers[name].endpoints))
        failed: set[str] = set()
        shared_faults: Counter[str] = Counter()

        def tell_of_token(account: str, finding: Finding, is_accounts_own: bool) -> None:
            if finding.level != "ok":
                failed.add(account)
            if account not in config.customers or self.only:
                self._tell(finding)
            elif is_accounts_own:
                self._tell_of_customer(account, [finding])
            else:  # such as a proxy's fault, which thousands of customers may share
                shared_faults[finding.message.partition(": ")[2]] += 1

        await examine_tokens(config, accounts, stored, tell_of_token)
        for cause, count in shared_faults.items():
            self._tell(Finding("error", f"{count} of the customers' feeds: {cause}"))
        if customers and self.only is None:
            accepted = len(set(customers) - failed)
            level = "ok" if accepted == len(customers) else "warning"
            self.say(level, f"the tokens of {accepted} of {len(customers)} customers: accepted")

    def _accounts(self, config: Config) -> Mapping[str, Account]:
        return {self.only: config.accounts[self.only]} if self.only else config.accounts

    def _endpoints(self, config: Config) -> Mapping[str, EndpointSettings]:
        if self.only is None:
            return config.endpoints
        return config.customers[self.only].endpoints if self.only in config.customers else {}

    def _tell_of_customer(self, account: str, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if self.only:
                self._tell(finding)
            elif finding.level != "ok":
                self.say("warning", f"account {account}: {finding.message}")

    def _tell(self, finding: Finding) -> None:
        self.say(finding.level, finding.message)
        self.errors += finding.level == "error"


def _examine_endpoints(endpoints: Mapping[str, EndpointSettings]) -> list[Finding]:
    if not endpoints:
        return []
    from bridge.cli.check_routes import unreachable
    from bridge.cli.check_templates import templates

    return [*unreachable(endpoints), *templates(endpoints)]


def _of_main_file(endpoints: Mapping[str, EndpointSettings]) -> dict[str, EndpointSettings]:
    return {name: each for name, each in endpoints.items() if not each.customer}
