/** Runs hot enough to be compiled, and then makes the compiled code fault and overflow. */
public class Hot {
    static int length(String text) {
        return text.length();
    }

    static int recurse(int n) {
        return recurse(n + 1) + 1;
    }

    public static void main(String[] arguments) throws InterruptedException {
        long sum = 0;
        Thread collector = new Thread(System::gc);
        collector.start();
        for (int i = 0; i < 300000; i++) {
            try {
                sum += length(i % 100000 == 99999 ? null : Integer.toString(i));
            } catch (NullPointerException e) {
                sum += 1000000;
            }
        }
        try {
            recurse(0);
        } catch (StackOverflowError e) {
            System.out.println("overflow");
        }
        collector.join();
        System.out.println(sum);
    }
}
