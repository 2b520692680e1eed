"""An SFTP server that is not OpenSSH, for the user `u` with the password `p@ss word`: PORT password|interactive."""

import asyncio
import sys

import asyncssh

PORT, METHOD = int(sys.argv[1]), sys.argv[2]


class Login(asyncssh.SSHServer):
    def password_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return (username, password) == ("u", "p@ss word")


class Files(asyncssh.SFTPServer):
    def __init__(self, channel: asyncssh.SSHServerChannel[bytes]) -> None:
        super().__init__(channel, chroot=b"remote")

    def read(self, file_obj: object, offset: int, size: int) -> bytes:
        """Gives less than was asked for, as the protocol allows."""
        data = super().read(file_obj, offset, min(size, 20_000))
        assert isinstance(data, bytes)
        return data


async def main() -> None:
    await asyncssh.listen(
        "127.0.0.1",
        PORT,
        server_factory=Login,
        server_host_keys=["host"],
        sftp_factory=Files,
        password_auth=METHOD == "password",
        kbdint_auth=METHOD == "interactive",
    )
    await asyncio.Future()


asyncio.run(main())
