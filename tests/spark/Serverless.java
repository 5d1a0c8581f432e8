import org.apache.spark.connect.proto.AnalyzePlanRequest;
import org.apache.spark.connect.proto.ConfigRequest;
import org.apache.spark.connect.proto.ExecutePlanRequest;
import org.sparkproject.connect.grpc.*;

/** Makes a Spark Connect server refuse what Databricks' serverless compute is said to refuse. */
public class Serverless implements ServerInterceptor {
    private static String refused(Object message) {
        if (message instanceof AnalyzePlanRequest r && (r.hasPersist() || r.hasUnpersist())) {
            return "PERSIST TABLE";
        }
        if (message instanceof ConfigRequest r && r.toString().contains("spark.mfi")) {
            return "A PROPERTY THAT IS NOT SPARK'S";
        }
        if (message instanceof ExecutePlanRequest r
                && r.getPlan().getCommand().hasCheckpointCommand()
                && r.getUserContext().getUserId().equals("keeps-nothing")) {
            return "CHECKPOINT";
        }
        return null;
    }

    @Override
    public <Q, A> ServerCall.Listener<Q> interceptCall(
            ServerCall<Q, A> call, Metadata headers, ServerCallHandler<Q, A> next) {
        return new ForwardingServerCallListener.SimpleForwardingServerCallListener<Q>(
                next.startCall(call, headers)) {
            private String what;

            @Override
            public void onMessage(Q message) {
                what = refused(message);
                if (what == null) {
                    super.onMessage(message);
                }
            }

            @Override
            public void onHalfClose() {
                if (what == null) {
                    super.onHalfClose();
                } else {
                    String text = "[NOT_SUPPORTED_WITH_SERVERLESS] " + what + " is not supported";
                    call.close(Status.INTERNAL.withDescription(text), new Metadata());
                }
            }
        };
    }
}
