"""Routes for users and their tokens."""

from secrets import token_hex
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi import Body as OptionalBody

from moorage.control import users
from moorage.server.api.context import Body, Names, TheControl, TheUser, reply
from moorage.server.api.doorway import TheDoorway
from moorage.server.api.paging import Searched
from moorage.server.views.accounts import user_view
from moorage.spec.scalars import matching
from moorage.wire import accounts as wire

router = APIRouter(prefix="/api/users")

_TOKEN_BYTES = 32

Email = Annotated[
    str, matching(r"([^\s@\x00-\x1f]{1,64}@[^\s@\x00-\x1f]{1,255})?", "an email address")
]


class NamedUser(Body):
    username: str


class CreateUser(NamedUser):
    global_role: wire.GlobalRole = "user"
    email: Email | None = None
    active: bool = True


class UpdateUser(NamedUser):
    """What is unset stays as it is. An empty `email` removes it."""

    global_role: wire.GlobalRole | None = None
    email: Email | None = None
    active: bool | None = None


class DeleteUsers(Body):
    users: Names


@router.post("/list", response_model=list[wire.User] | wire.CountedUsers)
async def list_users(
    control: TheControl,
    user: TheUser,
    body: Annotated[Searched, OptionalBody(default_factory=Searched)],
) -> Response:
    """All of them for a global admin. Anyone else sees only themselves."""
    found = [each for each in users.visible_to(control.state, user) if body.matches(each.name)]
    views = [user_view(each) for each in body.page_of(found)]
    counted = wire.CountedUsers(total_count=len(found), users=views)
    return reply(counted if body.return_total_count else views)


@router.post("/get_my_user", response_model=wire.MyUser)
async def get_my_user(user: TheUser, request: Request, doorway: TheDoorway) -> Response:
    key = doorway.endpoint.keys.of(user)
    # Only its hash is stored, so this is the token that the caller sent.
    creds = wire.Creds(token=request.headers["authorization"].partition(" ")[2])
    keys = {"ssh_public_key": key.public, "ssh_private_key": key.private}
    return reply({**user_view(user), "creds": creds, **keys})


@router.post("/get_user", response_model=wire.User)
async def get_user(body: NamedUser, control: TheControl, user: TheUser) -> Response:
    return reply(user_view(users.find(control.state, user, body.username)))


@router.post("/create", response_model=wire.UserWithCreds)
async def create_user(body: CreateUser, control: TheControl, user: TheUser) -> Response:
    """The token is in this reply, and nowhere else."""
    token = token_hex(_TOKEN_BYTES)
    created = await control.writer.write(
        users.create,
        user,
        body.username,
        token,
        is_admin=body.global_role == "admin",
        email=body.email or None,
        is_active=body.active,
    )
    return reply(wire.UserWithCreds(**user_view(created), creds={"token": token}))


@router.post("/update", response_model=wire.User)
async def update_user(body: UpdateUser, control: TheControl, user: TheUser) -> Response:
    updated = await control.writer.write(
        users.update,
        user,
        body.username,
        is_admin=None if body.global_role is None else body.global_role == "admin",
        email=body.email,
        is_active=body.active,
    )
    return reply(user_view(updated))


@router.post("/refresh_token", response_model=wire.UserWithCreds)
async def refresh_token(body: NamedUser, control: TheControl, user: TheUser) -> Response:
    token = token_hex(_TOKEN_BYTES)
    changed = await control.writer.write(users.set_token, user, body.username, token)
    return reply(wire.UserWithCreds(**user_view(changed), creds={"token": token}))


@router.post("/revoke_token", response_model=wire.User)
async def revoke_token(body: NamedUser, control: TheControl, user: TheUser) -> Response:
    return reply(user_view(await control.writer.write(users.set_token, user, body.username, None)))


@router.post("/delete")
async def delete_users(body: DeleteUsers, control: TheControl, user: TheUser) -> None:
    await control.writer.write(users.delete, user, body.users)
