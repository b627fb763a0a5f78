import pytest

from invcheck.project import load
from support.services import notes, write_app

PROTO = """syntax = "proto3"; package depot.v1; // A comment with { a brace.
    import "google/protobuf/empty.proto";
    option java_package = "depot.api"; OPTION
    service Depot { rpc Take (TakeRequest) returns (TakeReply) {}
        rpc Ping (google.protobuf.Empty) returns (TakeReply); }
    message TakeRequest { message Line { int32 qty = 1 [deprecated = true]; } repeated Line lines = 1;
        Speed speed = 2; optional string remark = 3; map<string, int64> tags = 4; }
    enum Speed { SLOW = 0; FAST = 1; } message TakeReply { int64 left_over = 1; }"""
IMPORTS = "import depot.api.*; import depot.api.StockApi.*; import io.grpc.*; import io.grpc.stub.StreamObserver;"
SERVER = """@GrpcService class Server extends DepotGrpc.DepotImplBase { DB
    public void take(TakeRequest request, StreamObserver<TakeReply> out) {
        int qty = request.getLines(0).getQty();
        if (qty == 0) { out.onError(Status.NOT_FOUND.withDescription("none").asRuntimeException()); return; }
        if (qty < 0) throw Status.ABORTED.asRuntimeException();
        note(qty + " " + request.getSpeed() + " " + request.hasRemark() + request.getRemark());
        out.onNext(TakeReply.newBuilder().setLeftOver(9 - qty).build()); out.onCompleted(); } }"""
CLIENT = """@RestController class Shop { DB @GrpcClient("depot") DepotGrpc.DepotBlockingStub stub;
    @PostMapping void buy(@RequestParam int qty) {
        var request = TakeRequest.newBuilder().addLines(TakeRequest.Line.newBuilder().setQty(qty)).build();
        try { note(stub.withDeadlineAfter(1, TimeUnit.SECONDS).take(request).getLeftOver()); }
        catch (StatusRuntimeException e) { note(e.getStatus().getCode()); } } }"""


@pytest.fixture(params=["option java_multiple_files = true;", ""])
def buy(request, tmp_path):
    write_app(tmp_path, {"shop": IMPORTS + CLIENT, "depot": IMPORTS + SERVER}, faults=["timeout"])
    (tmp_path / "stock_api.proto").write_text(PROTO.replace("OPTION", request.param))
    return next(each for each in load(tmp_path).functionalities if each.name == "Shop.buy")


def test_a_call_runs_the_server_and_fails_as_grpc_does(buy):
    assert notes(buy, {"qty": 2}) == ["depot: 2 SLOW false", "shop: 7"]
    assert [notes(buy, {"qty": qty}) for qty in (0, -1)] == [["shop: NOT_FOUND"], ["shop: UNKNOWN"]]
    assert notes(buy, {"qty": 2}, {"the reply to": True}) == ["depot: 2 SLOW false", "shop: DEADLINE_EXCEEDED"]
