-- Threads that only the runtime's timer can take turns between, and a timeout.
import Control.Concurrent
import Control.Exception
import Control.Monad
import System.Timeout

main :: IO ()
main = do
  boxes <- forM [1 .. 4] $ \n -> do
    box <- newEmptyMVar
    _ <- forkIO (evaluate (length (show (product [1 .. 3000 * n :: Integer]))) >>= putMVar box)
    return box
  mapM takeMVar boxes >>= print
  timeout 50000 (evaluate (length (show (sum [1 :: Integer ..])))) >>= print
