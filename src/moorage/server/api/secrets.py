"""Routes for secrets."""

from fastapi import APIRouter, Response

from moorage.control import secrets
from moorage.model.secret import Secret
from moorage.server.api.context import Body, Names, TheCaller, TheControl, reply
from moorage.wire import secrets as wire

router = APIRouter(prefix="/api/project/{project}/secrets")


class GetSecret(Body):
    name: str


class SetSecret(GetSecret):
    value: str


class DeleteSecrets(Body):
    secrets_names: Names


@router.post("/list", response_model=list[wire.Secret])
async def list_secrets(control: TheControl, caller: TheCaller) -> Response:
    known = control.state.secrets[caller.project.id]
    return reply([_view(known[name]) for name in sorted(known)])


@router.post("/get", response_model=wire.Secret)
async def get_secret(body: GetSecret, control: TheControl, caller: TheCaller) -> Response:
    secret = await control.writer.write(secrets.read, caller, body.name)
    return reply(_view(secret, control.store.vault.open(secret.sealed_value)))


@router.post("/create_or_update", response_model=wire.Secret)
async def set_secret(body: SetSecret, control: TheControl, caller: TheCaller) -> Response:
    vault = control.store.vault
    return reply(
        _view(await control.writer.write(secrets.save, caller, body.name, body.value, vault))
    )


@router.post("/delete")
async def delete_secrets(body: DeleteSecrets, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(secrets.delete, caller, body.secrets_names)


def _view(secret: Secret, value: str | None = None) -> wire.Secret:
    return {"id": secret.id, "name": secret.name, "value": value}
